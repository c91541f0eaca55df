"""Searching and labelling with an index in memory. The page of `serve` calls this."""
