"""Assignment, attribution and statistics, as pure functions of frames. No I/O."""
