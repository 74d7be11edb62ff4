"""From pixels to the feature vectors of an image's regions."""
