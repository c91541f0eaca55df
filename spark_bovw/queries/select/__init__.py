"""select: from the answers about an index to a data set."""
