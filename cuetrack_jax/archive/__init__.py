"""Folders of recordings: which files follow each other, what is finished, and the workers."""
