"""Where in an image to look: grids, proposals and the geometry of boxes."""
