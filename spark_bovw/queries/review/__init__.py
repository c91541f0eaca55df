"""review: the images most worth labelling, and the page on which a person labels them."""
