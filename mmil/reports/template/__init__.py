"""The page: its Jinja templates, its style and its scripts, which are copied into it as they are."""
