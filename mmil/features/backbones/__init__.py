"""Pretrained networks as feature extractors: one pass an image, kept as a grid of tokens."""
