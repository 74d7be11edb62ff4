"""Which values of --source are on the web. Only these ever make an image leave the machine."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from mmil.errors import InputError

KEYS = {"google-vision": "GOOGLE_API_KEY", "serpapi": "SERPAPI_API_KEY"}  # the paid services, and their variables
HOST_RATE = 2.0


def key_of(name: str) -> str:
    """Blank if it is not set, or the service takes none."""
    return os.environ.get(KEYS[name], "").strip() if name in KEYS else ""


def service_name(source: str | Path | None) -> str | None:
    """The service as stores and messages name it, without any password or token; None for a local source."""
    if not isinstance(source, str):
        return None
    if source in KEYS and Path(source).exists():
        raise InputError(
            f"--source {source} is both a service and a file here; write ./{source} for the file, or rename it"
        )
    if not source.lower().startswith(("http://", "https://")):
        return source if source in KEYS else None
    try:
        url = urlsplit(source)
        if url.hostname and url.port != 0:
            path = url.path.rstrip("/").removesuffix("/knn-service")
            return url._replace(netloc=url.netloc.rpartition("@")[2], path=path, query="").geturl()
    except ValueError:
        pass
    raise InputError("--source is not a URL like http://host:1234")
