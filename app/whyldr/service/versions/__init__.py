"""Model versions: their records, files, retention and comparison."""
