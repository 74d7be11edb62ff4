"""From a classifier's evidence to whole objects."""
