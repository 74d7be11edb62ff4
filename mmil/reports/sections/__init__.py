"""The sections of a report, each from the stores that allow it."""
