"""Scenarios, the log of the lists that they showed, and experiments."""
