"""Re-identification networks, which turn a crop into an embedding of its appearance."""
