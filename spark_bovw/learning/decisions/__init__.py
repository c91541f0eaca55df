"""What to do with a prediction: accept it, have it reviewed, or call the image unknown."""
