"""forget: erase some images from indexes, runs and all other outputs."""
