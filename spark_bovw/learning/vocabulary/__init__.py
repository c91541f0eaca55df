"""Dictionaries of visual words: sampling, learning and searching them."""
