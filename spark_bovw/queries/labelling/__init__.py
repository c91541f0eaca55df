"""Labelling with an index in memory: views of its images, saved answers, and a light model."""
