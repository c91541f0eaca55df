"""Predictions for tiles and frames, in the forms that other tools and people open."""
