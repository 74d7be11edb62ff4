"""Metrics and confidence intervals, on arrays."""
