"""The channels' weights, and their weighted sum."""
