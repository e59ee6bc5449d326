"""Bytes to frames, by format, within the size limits."""
