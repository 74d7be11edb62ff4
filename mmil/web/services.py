"""Each reverse image search service: how it is asked, and what its answers and failures mean."""

import asyncio
import base64
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import httpx

from mmil.errors import InputError, some
from mmil.keywords.pages import plain_text
from mmil.web.exchange import BusyError, FetchError, Reply, TransientError
from mmil.web.names import KEYS, key_of

GOOGLE_URL, SERPAPI_URL = "https://vision.googleapis.com", "https://serpapi.com"
_GOOGLE_RESULTS = 50  # whatever --neighbours is, so that one paid reply serves all
_ENTITIES = 10
HOURLY_LIMIT = "the plan's searches for this hour are used up; run again in an hour"


class HourlyLimitError(BusyError):
    """SerpApi allows a share of the month's searches in each hour."""


class Hit(NamedTuple):
    """An image like the query, as a service tells of it."""

    texts: list[tuple[str, float]]
    page: str = ""  # to read more from
    images: tuple[str, ...] = ()  # its addresses, by which it is found on that page
    summary: bool = False  # the service's own words for the query


Send = Callable[[httpx.Request, bool], Awaitable[Reply]]  # with whether the request is the search itself


class Service(Protocol):
    question: str  # all that a reply depends on, besides the image

    async def search(self, jpeg: bytes, send: Send) -> list[Hit]:
        """Raises InputError where no further image could succeed, and FetchError where only this one fails."""

    def may_bill(self, reply: Reply) -> bool:
        """Whether a search with this reply counts towards --max-calls."""
        return True


def service(name: str, source: str, neighbours: int) -> Service:
    """The paid search service of that name, or else the clip-retrieval server at `source`."""
    paid: dict[str, Service] = {"google-vision": GoogleVision(), "serpapi": SerpApi()}
    return paid.get(name) or Clip(name, source, neighbours)


def _key(name: str) -> str:
    key = key_of(name)
    if not (key and key.isascii() and key.replace("-", "").replace("_", "").replace(".", "").isalnum()):
        fault = "has characters that no key has" if key else "is not set"
        raise InputError(f"{name}: the variable {KEYS[name]} {fault}; put your key in it")
    return key


def _json(reply: Reply, kind: type) -> Any:
    """The body, if it is of `kind`; else None."""
    with suppress(ValueError, RecursionError):
        if isinstance(body := json.loads(reply.body), kind):
            return body
    return None


def _part(holder: object, name: str, kind: type) -> Any:
    """Services promise no field, nor its type."""
    value = holder.get(name) if isinstance(holder, dict) else None
    if isinstance(value, str):  # JSON can hold what UTF-8 and HDF5 cannot
        value = value.encode(errors="replace").decode().replace("\0", " ")
    return value if isinstance(value, kind) else kind()


def _brief(message: str) -> str:
    return " ".join(message.split())[:200]


def _cause(reply: Reply, message: str) -> str:
    return f"HTTP {reply.status}" + (f": {_brief(message)}" if message else "")


class GoogleVision(Service):
    """Cloud Vision's web detection. It bills by the image, so a request holds one, and fails or is retried alone."""

    question = "google-vision"

    async def search(self, jpeg: bytes, send: Send) -> list[Hit]:
        asked = {"type": "WEB_DETECTION", "maxResults": _GOOGLE_RESULTS}
        request = httpx.Request(
            "POST",
            os.environ.get("MMIL_GOOGLE_VISION_URL", GOOGLE_URL).rstrip("/") + "/v1/images:annotate",
            headers={"x-goog-api-key": _key("google-vision")},
            json={"requests": [{"image": {"content": base64.b64encode(jpeg).decode()}, "features": [asked]}]},
        )
        reply = await send(request, True)
        body = _json(reply, dict)
        error = _part(body, "error", dict)
        cause = _cause(reply, _part(error, "message", str))
        if reply.status in (401, 403) or (reply.status == 400 and ("API_KEY_" in str(error) or "API key" in cause)):
            raise self._refusal(cause)
        reply.raise_if_busy(cause)
        if reply.status != 200:
            raise FetchError(cause)
        if len(responses := _part(body, "responses", list)) != 1:
            raise BusyError("its reply is not an answer for the one image")
        hits = self._hits(_part(responses[0], "webDetection", dict))
        if (error := _part(responses[0], "error", dict)) and not hits:
            code = _part(error, "code", int)
            cause = f"error {code}: {_brief(_part(error, 'message', str))}"
            if code in (7, 16):
                raise self._refusal(cause)
            raise BusyError(cause, throttled=code == 8) if code in (4, 8, 13, 14) else FetchError(cause)
        return hits

    @staticmethod
    def _refusal(cause: str) -> InputError:
        return InputError(f"google-vision refused the key in {KEYS['google-vision']} ({cause}); check it, and billing")

    @staticmethod
    def _hits(found: dict[str, Any]) -> list[Hit]:
        words = [(_part(label, "label", str), 1.0) for label in _part(found, "bestGuessLabels", list)]
        entities = [_part(entity, "description", str) for entity in _part(found, "webEntities", list)]
        words += [(text, 1 / rank) for rank, text in enumerate([*filter(None, entities)][:_ENTITIES], 1)]
        hits = [Hit(words, summary=True)] if words else []
        for page in _part(found, "pagesWithMatchingImages", list):
            images = _part(page, "fullMatchingImages", list) + _part(page, "partialMatchingImages", list)
            title = plain_text(_part(page, "pageTitle", str))
            hits.append(Hit([(title, 1.0)], _part(page, "url", str), tuple(_part(each, "url", str) for each in images)))
        return hits


class SerpApi(Service):
    """Google Lens through SerpApi: an upload, then the paid search."""

    question = "serpapi"

    async def search(self, jpeg: bytes, send: Send) -> list[Hit]:
        base, key = os.environ.get("MMIL_SERPAPI_URL", SERPAPI_URL).rstrip("/"), _key("serpapi")
        file = {"image": ("image.jpg", jpeg, "image/jpeg")}
        uploaded = self._checked(
            await send(httpx.Request("POST", f"{base}/image", data={"api_key": key}, files=file), False)
        )
        if not (image_id := _part(uploaded, "image_id", str)):
            raise FetchError(f"the upload gave no image id ({_part(uploaded, 'error', str)[:200] or 'no cause given'})")
        query = {"engine": "google_lens", "image_id": image_id, "hl": "en", "api_key": key}
        reply = await send(httpx.Request("GET", f"{base}/search", params=query), True)
        body = self._checked(reply)
        status, error = _part(_part(body, "search_metadata", dict), "status", str), _part(body, "error", str)
        if status != "Success" and (status or error):  # with Success, an error only says that nothing was found
            raise BusyError(_cause(reply, error or status))
        return [
            Hit([(_part(match, "title", str), 1.0)], _part(match, "link", str), (_part(match, "image", str),))
            for match in _part(body, "visual_matches", list)
        ]

    def may_bill(self, reply: Reply) -> bool:
        """It does not charge for failures."""
        metadata = _part(_json(reply, dict), "search_metadata", dict)
        return reply.status == 200 and _part(metadata, "status", str) != "Error"

    @staticmethod
    def _checked(reply: Reply) -> dict[str, Any]:
        body: dict[str, Any] | None = _json(reply, dict)
        cause = _cause(reply, _part(body, "error", str))
        if reply.status in (401, 403):
            raise InputError(f"serpapi refused the key in {KEYS['serpapi']} ({cause})")
        if reply.status == 429 and "run out of searches" in cause.lower():
            raise InputError(f"serpapi has no credit left ({cause}); add some and run again")
        if reply.status == 429:
            reply.raise_if_busy(f"{HOURLY_LIMIT} ({cause})", HourlyLimitError)
        reply.raise_if_busy(cause)
        if reply.status != 200:
            raise FetchError(cause)
        if not body:
            raise BusyError("its reply is not JSON")
        return body


class Clip(Service):
    """A clip-retrieval server, which gives captions and no pages. The URL's fragment names one of several indices."""

    def __init__(self, name: str, source: str, neighbours: int) -> None:
        self._name, self._neighbours, self.question = name, neighbours, f"{name} {neighbours}"
        self._url = httpx.URL(source)
        self._index, self._choosing = "", asyncio.Lock()

    async def _ask(self, send: Send, path: str, body: dict[str, Any] | None = None) -> list[Any]:
        url = self._url.copy_with(path=httpx.URL(self._name).path.rstrip("/") + path, fragment=None)
        request = httpx.Request("POST" if body else "GET", url, json=body)
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        reply = await send(request, bool(body))
        reply.raise_if_busy()
        found: list[Any] | None = _json(reply, list)
        if reply.status in (401, 403) or (not body and (reply.status != 200 or found is None)):
            raise InputError(
                f"{self._name}: does not answer as a clip-retrieval server (HTTP {reply.status} at {path})"
            )
        if reply.status != 200 or found is None:
            raise FetchError(f"HTTP {reply.status}") if reply.status != 200 else BusyError("its reply is not a list")
        return found

    async def _chosen_index(self, send: Send) -> str:
        async with self._choosing:
            if not self._index:
                indices, wanted = [*map(str, await self._ask(send, "/indices-list"))], self._url.fragment
                if wanted not in indices if wanted else len(indices) != 1:
                    raise InputError(f"{self._name}: has the indices {some(indices, 10)}; end the URL with # and one")
                self._index = wanted or indices[0]
        return self._index

    async def search(self, jpeg: bytes, send: Send) -> list[Hit]:
        query = {"image": base64.b64encode(jpeg).decode(), "modality": "image", "num_images": self._neighbours}
        query |= {"indice_name": await self._chosen_index(send), "deduplicate": True}
        rows = await self._ask(send, "/knn-service", query)
        hits = [
            Hit([(_part(row, "caption", str) or _part(row, "text", str), 1.0)], "", (_part(row, "url", str),))
            for row in rows
        ]
        if rows and not any(isinstance(row, dict) and row.keys() & {"caption", "text"} for row in rows):
            raise TransientError("its index has no captions")
        return hits
