"""Whole jobs. Each reads top to bottom as its stages."""
