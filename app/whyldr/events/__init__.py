"""What a row means: how rows merge into events, and tables into a `Graph`. No I/O."""
