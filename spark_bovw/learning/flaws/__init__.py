"""Flaw models, which learn from good images alone, and flag those that lie far from them."""
