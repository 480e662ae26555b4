"""The trackers that come with the package, each a choice of parts and a list of stages."""
