"""Connecting to Neo4j: timeouts, retries and errors."""
