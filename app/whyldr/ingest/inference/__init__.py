"""The roles of columns, the links between tables, and drafts of dataset files."""
