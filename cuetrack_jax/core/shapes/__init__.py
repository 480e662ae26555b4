"""What can be tracked: one file for each shape."""
