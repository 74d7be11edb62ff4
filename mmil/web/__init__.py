"""Reverse image search services, and the polite and safe fetching of the pages that they name."""
