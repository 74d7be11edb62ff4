"""Dictionaries of codes, and the encoding of a bag by one."""
