"""Types and relations, conditions on properties, and the usual names of both. Pure functions."""
