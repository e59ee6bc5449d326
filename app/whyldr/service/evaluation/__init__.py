"""Evaluating on the stored graph."""
