"""One image to arrays: decoding, preparation and descriptors."""
