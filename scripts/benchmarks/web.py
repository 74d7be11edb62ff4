"""`crawl-keywords --source google-vision` beside fetching the same pages one after another: web.py [SAVED_PAGES]

The service and 200 hosts are the tests' local stand-ins, in this process, and every answer takes 200 ms. mmil's time is
the whole command with its defaults: start-up, searches, robots.txt, parsing, nouns and word vectors. The loop only
fetches, and is timed on 50 of the pages. With a folder of saved .html pages, those are served, not small made-up ones.
"""

import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
from measuring import mmil_afresh

import mmil

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from web_mocks import Web, answer, coloured, html

IMAGES, PAGES, HOSTS = 200, 20, 200

saved = [path.read_bytes() for folder in sys.argv[1:] for path in sorted(Path(folder).rglob("*.html"))]
with closing(Web(HOSTS, delay=0.2)) as web, tempfile.TemporaryDirectory() as folder:
    os.environ.update(web.environment)
    for page in range(IMAGES * PAGES):
        body = saved[page % len(saved)] if saved else html(f"A zebra and {page} dogs by a wall") + b"<p>More text" * 500
        web.show(page // PAGES, answer(body), page * 7 % HOSTS, "A day out")
    for number in range(IMAGES):
        coloured(Path(folder, f"photos/{number}.png"), number)
    start = time.perf_counter()
    with httpx.Client() as client:
        for url in list(web.pages)[:50]:
            client.get(url).raise_for_status()
    loop = 50 / (time.perf_counter() - start)
    web.requests.clear()
    options = "--source", "google-vision", "--cache", f"{folder}/cache"
    took = mmil_afresh("crawl-keywords", f"{folder}/photos", *options, out=(out := Path(folder, "keywords.h5")))
    fetched = sum(request.path.endswith(".html") for request in web.requests)
    assert (fetched, len(list(mmil.dump(out, table="skipped")))) == (IMAGES * PAGES, 1)
    rate = fetched / took.seconds
    print(
        f"{rate:.0f} pages a second against {loop:.1f}: {rate / loop:.0f}x; {took.seconds:.1f} s, {took.peak_gb:.2f} GB"
    )
