"""The digest by which files, arrays and settings are recognised."""

import hashlib


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
