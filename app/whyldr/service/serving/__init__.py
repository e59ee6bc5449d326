"""What a serving process holds, and the writes that it takes."""
