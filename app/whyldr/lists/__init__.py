"""From a request to a list: retrieve, adjust, select and present. No I/O."""
