"""Finding images by their vectors: the nearest, and the most worth labelling."""
