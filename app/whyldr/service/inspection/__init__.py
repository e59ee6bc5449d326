"""What an admin looks at."""
