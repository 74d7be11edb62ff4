"""Local stand-ins for the search services and for the sites that they name, with the faults of the real ones.

A query is known by its colour: `coloured(path, n)` makes the image that the services take for number n.
"""

import asyncio
import base64
import io
import json
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

KEY = "s3cret-Key_0123456789"
SITES = "127.0.1.0/24"


class Request(NamedTuple):
    host: str
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    time: float


def coloured(path, number, size=(64, 48), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (number % 16 * 16 + 8, number // 16 * 16 + 8, 128)).save(path, **options)
    return path


def number_of(jpeg):
    red, green, _ = Image.open(io.BytesIO(jpeg)).getpixel((0, 0))
    return red // 16 + green // 16 * 16


def html(caption, image="photo.jpg"):
    return f"<title>Album</title><figure><img src={image}><figcaption>{caption}</figcaption></figure>".encode()


def answer(body=b"", status=200, **headers):
    """A reply. Its body is bytes, JSON, or an async iterator of bytes."""
    if isinstance(body, dict | list):
        body, headers = json.dumps(body).encode(), {"Content_Type": "application/json"} | headers
    return status, {"Content_Type": "text/html"} | headers, body


class Web:
    """`sites` hosts, one more that is off limits, and the three services, all on loopback."""

    def __init__(self, sites=4, delay=0.0, tls=None):
        self.requests, self.uploads, self.delay = [], [], delay
        self.pages = {}  # by URL: a reply, or a list of them to be used up, the last for ever
        self.matches = defaultdict(list)  # by image number: (title, page)
        self.faults = defaultdict(list)  # by image number: replies that come before the real one
        self.credit, self.indices = 10**6, ["laion"]
        self._loop = asyncio.new_event_loop()
        addresses = ["127.0.0.1", "127.0.2.1", *(f"127.0.1.{i + 1}" for i in range(sites))]
        self._servers = [
            self._loop.run_until_complete(asyncio.start_server(self._serve, a, 0, ssl=tls)) for a in addresses
        ]
        urls = ["http://{}:{}".format(*server.sockets[0].getsockname()) for server in self._servers]
        self.service, self.private, *self.sites = urls
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.environment = {
            **dict.fromkeys(("GOOGLE_API_KEY", "SERPAPI_API_KEY"), KEY),
            **dict.fromkeys(("MMIL_GOOGLE_VISION_URL", "MMIL_SERPAPI_URL"), self.service),
            "MMIL_ALLOWED_NETWORKS": SITES,
            "no_proxy": "*",
        }

    def close(self):
        async def stop():
            for server in self._servers:
                server.close()
            for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def show(self, number, reply, site=0, title=""):
        """Make a page a match of image `number`."""
        url = f"{self.sites[site]}/{len(self.pages)}.html"
        self.pages[url] = reply
        self.matches[number].append((title, url))
        return url

    @property
    def searches(self):
        return [r for r in self.requests if r.path in ("/v1/images:annotate", "/search", "/knn-service")]

    def asked(self, url):
        return [request for request in self.requests if request.host + request.path == url]

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body, url = await reader.readexactly(int(headers.get("content-length", 0))), urlsplit(first.split()[1])
            host = "http://{}:{}".format(*writer.get_extra_info("sockname"))
            request = Request(host, first.split()[0], url.path, dict(parse_qsl(url.query)), headers, body, time.time())
            self.requests.append(request)
            await asyncio.sleep(self.delay)
            if reply := self._service(request) if host == self.service else self._page(request):
                await self._send(writer, *reply)
        writer.close()

    async def _send(self, writer, status, headers, body):
        lines = [f"HTTP/1.1 {status} -", *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items())]
        writer.write("\r\n".join([*lines, "Connection: close", "", ""]).encode())
        if isinstance(body, bytes):
            writer.write(body)
        else:
            async for chunk in body():
                writer.write(chunk)
                await writer.drain()
        await writer.drain()

    def _page(self, request):
        reply = self.pages.get(request.host + request.path, answer(status=404))
        return (reply.pop(0) if len(reply) > 1 else reply[0]) if isinstance(reply, list) else reply

    def _service(self, request):
        if request.path == "/indices-list":
            return answer(self.indices)
        if request.path == "/image":
            if KEY.encode() not in request.body:
                return answer({"error": "Invalid API key."}, 401)
            self.uploads.append(re.search(rb"\xff\xd8.*\xff\xd9", request.body, re.DOTALL)[0])
            too_large = len(self.uploads[-1]) > 500_000
            return answer({"error": "Too large"}, 400) if too_large else answer({"image_id": f"id{len(self.uploads)}"})
        if request.path == "/search":
            return self._lens(request, number_of(self.uploads[int(request.query["image_id"][2:]) - 1]))
        if request.path not in ("/knn-service", "/v1/images:annotate"):
            return answer(status=404)
        sent = json.loads(request.body)
        google = "requests" in sent
        self.uploads.append(base64.b64decode(sent["requests"][0]["image"]["content"] if google else sent["image"]))
        return (self._google if google else self._clip)(request, number_of(self.uploads[-1]))

    def _google(self, request, number):
        if request.headers.get("x-goog-api-key") != KEY:
            message = f"API key not valid: {request.headers.get('x-goog-api-key')}"
            return answer({"error": {"code": 400, "message": message, "details": [{"reason": "API_KEY_INVALID"}]}}, 400)
        if self.faults[number]:
            return self.faults[number].pop(0)
        pages = [
            {"url": url, "pageTitle": title, "fullMatchingImages": [{"url": url.rpartition("/")[0] + "/photo.jpg"}]}
            for title, url in self.matches[number]
        ]
        return answer({"responses": [{"webDetection": {"pagesWithMatchingImages": pages} if pages else {}}]})

    def _lens(self, request, number):
        if self.faults[number]:
            return self.faults[number].pop(0)
        if self.credit <= 0:
            return answer({"error": "Your account has run out of searches."}, 429)
        self.credit -= 1
        body = {"search_metadata": {"status": "Success"}, "search_parameters": request.query}
        if not self.matches[number]:
            return answer(body | {"error": "Google Lens hasn't returned any results for this query."})
        matches = [
            {"title": title, "link": url, "image": "https://cdn.example/photo.jpg"}
            for title, url in self.matches[number]
        ]
        return answer(body | {"visual_matches": matches})

    def _clip(self, request, number):
        sent = json.loads(request.body)
        if sent["indice_name"] not in self.indices or sent["modality"] != "image" or "aesthetic_score" in sent:
            return answer(status=500)
        if self.faults[number]:
            return self.faults[number].pop(0)
        rows = [{"id": 1, "similarity": 0.9, "caption": title, "url": url} for title, url in self.matches[number]]
        return answer(rows[: sent["num_images"]] + [{"id": 2, "similarity": 0.1}] * bool(rows))
