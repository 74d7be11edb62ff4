"""Predictions scored against the truth."""
