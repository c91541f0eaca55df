"""What an archive holds, as a few topics that each image has a share of."""
