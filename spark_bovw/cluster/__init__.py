"""Spark plumbing: the session, functions on executors, and tables in and out."""
