"""audit: the images that are probably junk, from what the index noted. No image is read for it."""
