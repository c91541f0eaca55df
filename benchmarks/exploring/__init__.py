"""What an index gives without labels, with `default` and `network-fast`."""
