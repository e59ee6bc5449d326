"""Backup, restore and reset."""
