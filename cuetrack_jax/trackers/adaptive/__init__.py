"""The generalist's parts, which assume no kind of object, frame rate or detector."""
