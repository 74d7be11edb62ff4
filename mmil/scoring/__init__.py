"""From scores to decisions and to figures of merit."""
