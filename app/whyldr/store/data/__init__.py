"""Reading and writing a site's nodes and events."""
