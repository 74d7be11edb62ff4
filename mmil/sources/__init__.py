"""Bags and their rows, from images or stores, and the one way to sample them."""
