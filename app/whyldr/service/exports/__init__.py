"""Lists and projections as files."""
