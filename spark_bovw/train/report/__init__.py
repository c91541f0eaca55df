"""A run's HTML report."""
