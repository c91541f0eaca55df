"""`run --config auto`: choosing a recipe from the training images."""
