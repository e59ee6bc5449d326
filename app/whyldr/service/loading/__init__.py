"""Loading and syncing a source."""
