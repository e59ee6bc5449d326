"""Columns of text as ids, numbers, times, ratings and statuses."""
