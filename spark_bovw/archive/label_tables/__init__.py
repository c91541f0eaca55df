"""Tables that name images and label them: reading them, finding their files, and writing them."""
