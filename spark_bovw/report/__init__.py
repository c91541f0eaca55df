"""What pages and pictures are made of. Whatever a user named stays text."""
