"""Boxes, grids of patches and grids of tokens."""
