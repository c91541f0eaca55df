"""The web server of `serve`: a thin caller of a labelling session."""
