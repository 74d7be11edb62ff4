"""Fetching the matches' pages. No test connects to anything but its own servers."""

import asyncio
import gzip
import shutil
import socket
import ssl
import subprocess
from contextlib import closing
from ipaddress import ip_network

import numpy as np
import pytest
from helpers import stamp
from test_web_services import crawl, listed, words
from web_mocks import Web, answer, coloured, html

from mmil.keywords.pages import Page
from mmil.web import exchange, fetching
from mmil.web.addresses import may_fetch
from mmil.web.exchange import FetchError, TransientError
from mmil.web.robots import Rules, opts_out


def fetch(*urls, rate=100):
    """Each URL's body, or its error."""

    async def fetch_all():
        fetcher = fetching.Fetcher(rate)
        return await asyncio.gather(*map(fetcher.page, urls), return_exceptions=True)

    results = asyncio.run(fetch_all())
    assert all(isinstance(result, fetching.Fetched | FetchError) for result in results), results
    return [getattr(result, "body", result) for result in results]


async def drip():
    while True:
        yield b"<p>a"
        await asyncio.sleep(0.05)


async def flood():
    yield html("A zebra")
    while True:
        yield b" " * 65536


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.255.0.9", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"),
        *("0.0.0.0", "224.0.0.1", "255.255.255.255", "192.0.0.192", "168.63.129.16", "198.18.0.1", "::1", "::"),
        *("fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:10.0.0.1", "::7f00:1", "64:ff9b::a00:1"),
        *("2002:7f00:1::", "2001:0:4136:e378:8000:63bf:3fff:fdd2"),
    ],
)
def test_the_guard_refuses(address):
    assert not may_fetch(address)


def test_the_guard_allows_public_addresses_and_named_networks():
    assert all(map(may_fetch, ["93.184.216.34", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]))
    assert [may_fetch(address, [ip_network("10.1.0.0/16")]) for address in ("10.1.2.3", "10.2.0.1")] == [True, False]


def test_no_result_or_redirect_reaches_a_private_address(web, monkeypatch):
    port = web.private.rpartition(":")[2]
    spellings = [f"http://{host}:{port}/" for host in ("127.0.2.1", "2130706945", "0x7f.0.2.1", "[::ffff:127.0.2.1]")]
    redirect = web.show(0, answer(status=302, Location=web.private))
    web.pages[f"{web.sites[1]}/robots.txt"] = answer(status=301, Location=f"{web.private}/robots.txt")
    assert {*map(str, fetch(*spellings, redirect, web.sites[1]))} == {"not a public address"}
    assert {*map(str, fetch("file:///etc/hosts", "ftp://x/", "http://[", "http://", "http://a:99999/"))} == {
        "not a web address"
    }
    assert not [request for request in web.requests if request.host == web.private]
    monkeypatch.delenv("MMIL_ALLOWED_NETWORKS")
    web.requests.clear()
    assert (str(fetch(redirect)[0]), web.requests) == ("not a public address", [])


def test_a_name_is_fetched_at_the_address_that_was_checked(web, monkeypatch):
    names, look_up = {b"site.test": ["127.0.1.1"], b"both.test": ["127.0.1.1", "127.0.2.1"]}, socket.getaddrinfo

    def only_local(host, *arguments, **options):
        assert host in names or str(host).strip("b'").startswith("127.")  # as text, the name would be a second look-up
        return [entry for address in names.get(host, [host]) for entry in look_up(address, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", only_local)
    url = web.show(0, answer(b"here"))
    found, refused = fetch(url.replace("127.0.1.1", "me:word@site.test"), url.replace("127.0.1.1", "both.test"))
    assert (found, str(refused)) == (b"here", "not a public address")
    [request] = web.asked(url)
    assert request.headers["host"].startswith("site.test:")
    assert request.headers["user-agent"].startswith("mmil/")
    assert "authorization" not in request.headers


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is absent")
def test_a_certificate_must_be_for_the_name_though_the_connection_is_to_its_address(web, monkeypatch):
    command = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=x -addext subjectAltName=DNS:site.test"
    subprocess.run(["openssl", *command.split()], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert", "key")
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *arguments, **options: look_up("127.0.1.1", *arguments, **options)
    )
    monkeypatch.setattr(exchange, "_certificates", lambda: ssl.create_default_context(cafile="cert"))
    with closing(Web(1, tls=tls)) as secure:
        url = secure.show(0, answer(b"secret")).replace("http://127.0.1.1", "https://site.test")
        right, wrong = fetch(url, url.replace("site.test", "other.test"))
    assert (right, str(wrong)) == (b"secret", "robots.txt: the connection failed (ConnectError)")


def test_through_a_proxy_addresses_are_still_checked(web, monkeypatch):
    monkeypatch.setattr(exchange, "_proxies", lambda: {"http": web.sites[3].removeprefix("http://")})
    monkeypatch.setenv("no_proxy", "elsewhere.test")
    web.pages[f"{web.sites[3]}/a"] = answer(b"by the proxy")
    assert [*map(str, fetch(f"{web.sites[0]}/a", f"{web.private}/a"))] == ["b'by the proxy'", "not a public address"]
    assert {request.host for request in web.requests} == {web.sites[3]}


def test_robots_rules():
    rules = Rules(
        b"\xef\xbb\xbfUser-agent: *\nDisallow: /\n\nUser-agent: MMIL\nDisallow: /a\nAllow: /a/b\nDisallow: /*.php$"
    )
    allowed = [rules.allow(f"http://x{path}") for path in ("/c", "/a/c", "/a/b/c", "/c.php", "/c.php5")]
    assert allowed == [True, False, True, False, True]
    assert all(opts_out([tag]) for tag in ("NONE", "nofollow, noai", "mmil: noindex", "max-snippet: 5, noimageai"))
    assert not opts_out(["nofollow", "otherbot: none", "max-image-preview: none"])


def test_robots_are_read_once_and_obeyed_after_redirects_too(web):
    robots = [f"{site}/robots.txt" for site in web.sites]
    web.pages |= {robots[0]: answer(b"User-agent: *\nDisallow: /no"), robots[1]: answer(status=403)}
    web.pages |= {robots[2]: answer(status=503), robots[3]: answer(status=429)}
    urls = [web.show(0, answer(b"ok"), site) for site in range(4)]
    hop = web.show(0, answer(status=307, Location=f"{web.sites[0]}/no"), 1)
    tagged = web.show(0, answer(b"ok", X_Robots_Tag="noai"))
    assert [*map(str, fetch(*urls, hop, tagged))] == [
        *("b'ok'", "b'ok'", "robots.txt: HTTP 503", "robots.txt: HTTP 429"),
        *("robots.txt forbids it", "its X-Robots-Tag opts out"),
    ]
    assert [len(web.asked(url)) for url in (robots[0], urls[2], urls[3], f"{web.sites[0]}/no")] == [1, 0, 0, 0]


def test_each_host_gets_its_rate_or_its_crawl_delay(web):
    web.pages[f"{web.sites[1]}/robots.txt"] = answer(b"User-agent: *\nCrawl-delay: 0.3")
    web.pages[f"{web.sites[2]}/robots.txt"] = answer(b"User-agent: *\nCrawl-delay: 3600")
    urls = [[web.show(0, answer(b"ok"), site) for _ in range(4)] for site in range(3)]
    assert "between pages" in str(fetch(*urls[0], *urls[1], urls[2][0], rate=10)[-1])
    for site, gap in ((0, 0.1), (1, 0.3)):
        last = max(web.asked(url)[0].time for url in urls[site])
        assert last - web.asked(f"{web.sites[site]}/robots.txt")[0].time >= 3 * gap


def test_caps_on_size_time_redirects_and_retries(web, monkeypatch):
    monkeypatch.setattr(fetching, "PAGE_SECONDS", 3.0)
    bomb = gzip.compress(bytes(50_000_000))
    replies = {
        "flood": answer(flood),
        "bomb": answer(bomb, Content_Encoding="gzip"),
        "twice": answer(gzip.compress(bomb), Content_Encoding="gzip, gzip"),
        "broken": answer(b"plain", Content_Encoding="gzip"),
        "drip": answer(drip),
        "busy": answer(status=500),
        "recovers": [answer(status=429, Retry_After=0), None, answer(b"ok")],
        "pdf": answer(b"%PDF", Content_Type="application/pdf"),
        "loop": answer(status=302, Location="#again"),
    }
    urls = {name: web.show(0, reply, i % 4) for i, (name, reply) in enumerate(replies.items())}
    got = dict(zip(urls, fetch(*urls.values()), strict=True))
    assert (len(got["flood"]), len(got["bomb"]), got["recovers"]) == (fetching.MOST_BYTES, fetching.MOST_BYTES, b"ok")
    assert [name for name in got if isinstance(got[name], TransientError)] == ["drip", "busy"]
    assert [name for name in got if type(got[name]) is FetchError] == ["twice", "broken", "pdf", "loop"]
    assert [len(web.asked(urls[name])) for name in ("drip", "busy", "loop")] == [1, 3, 6]


def test_an_image_is_found_on_its_page_at_any_size_or_else_the_opening_is_read():
    page = Page(b"<title>Zoo</title><p>Open daily<img src=/a/cat-300x200.jpg alt=Cat><img src=b/dog.png alt=Dog>")
    assert page.about("http://x/", ["http://cdn/cat.jpg?w=9"])[0].text == "Cat"
    assert page.about("http://x/", ["http://x/b/dog.png"])[0].text == "Dog"
    assert page.about("http://x/", ["http://x/bird.png", ""]) == [("Open daily", 0.4), ("Zoo", 0.3)]


def test_every_image_ends_with_keywords_or_a_cause(tmp_path, web, monkeypatch):
    monkeypatch.setattr(fetching, "PAGE_SECONDS", 3.0)
    zebra = html("A zebra at the caf\xe9").decode()
    pages = [
        answer(zebra.encode("cp1252"), Content_Type="text/html; charset=utf-8"),
        answer(zebra.encode("utf-16"), Content_Type="text/html; charset=latin-1"),
        answer(zebra.encode(), Content_Type="text/html; charset=nonsense"),
        answer(flood),
        answer(np.random.default_rng(0).bytes(5000)),
        answer(b""),
        answer(status=404),
        answer(drip),
        answer(status=503),
    ]
    for number, page in enumerate(pages):
        coloured(tmp_path / f"photos/{number}.png", number)
        web.show(number, page, number % 4)
    coloured(tmp_path / "photos/9.png", 9)
    titled = web.show(9, answer(status=503), title="A hat")
    found, causes = words(crawl("photos", "google-vision")), listed()
    assert [found[f"{number}.png"] for number in range(4)] == [["zebra", "album"]] * 4
    assert found["9.png"] == ["hat"]
    assert causes.keys() == {f"{number}.png" for number in range(4, 10)}
    assert found.keys().isdisjoint({"7.png", "8.png"})  # failures, not images without keywords
    assert (causes["6.png"], causes["7.png"]) == ("1 page: HTTP 404", "1 page: no whole answer in 3 s")

    for url in (titled, web.matches[7][0][1], web.matches[8][0][1]):
        web.pages[url] = answer(html("A dog"))
    web.requests.clear()
    before = stamp(crawl("photos", "google-vision"))
    assert [words()[f"{number}.png"][0] for number in (7, 8, 9)] == ["dog"] * 3
    assert sum(request.path != "/robots.txt" for request in web.requests) == 3
    assert stamp(crawl("photos", "google-vision")) == before
