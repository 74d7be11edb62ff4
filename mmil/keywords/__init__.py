"""From text near an image to its nouns, their weights and their vectors."""
