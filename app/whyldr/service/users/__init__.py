"""Exporting and erasing a user."""
