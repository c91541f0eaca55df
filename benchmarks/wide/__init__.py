"""Estimates for a wide cluster, from jobs that are planned for one and run on this machine."""
