"""Run a function over bags: caching, sharding, resuming, skipping and progress."""
