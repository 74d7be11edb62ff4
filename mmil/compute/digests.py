"""The digest by which files, arrays and settings are recognised."""

import hashlib


def digest_of(content: bytes) -> str:
    """The first 32 hex digits of the SHA-256."""
    return hashlib.sha256(content).hexdigest()[:32]
