"""An archive described once, with no labels: inventory, dictionaries, encodings and vectors."""
