"""topics: each image's shares of a few topics, which are learned from the index alone."""
