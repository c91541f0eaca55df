"""Putting a saved model to work: scoring an archive or an index, evaluating, and publishing."""
