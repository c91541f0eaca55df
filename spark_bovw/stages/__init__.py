"""A module for each stage, which is handed the few things that it needs."""
