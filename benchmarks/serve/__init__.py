"""`serve`: its speed on a million images, and what its offers teach."""
