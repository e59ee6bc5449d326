"""Metapaths over a schema: parsing, enumeration and Cypher. Pure functions."""
