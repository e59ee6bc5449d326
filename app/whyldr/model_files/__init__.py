"""Models as files, for the service and for Python."""
