"""Fill the page's template. Every value is escaped."""

import shlex
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
import numpy as np

from mmil import __version__
from mmil.evaluation.names import CLASS_FIGURES, FIGURES, percent
from mmil.messages import count
from mmil.reports.curves import NAMED
from mmil.reports.wording import MEANINGS


def render(first_line: str, content: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmil.reports", "template"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "percent": lambda value, decimals=1: percent(value, decimals),
        "counted": count,
        "number": "{:,}".format,
        "quoted": shlex.quote,
        "points": _points,
    }
    environment.globals |= {"FIGURES": FIGURES, "CLASS_FIGURES": CLASS_FIGURES, "MEANINGS": MEANINGS, "NAMED": NAMED}
    environment.globals |= {"version": __version__, "address": _address, "source": _source}
    return first_line + environment.get_template("page.html").render(content)


def _address(**view: object) -> str:
    """A link to a view of the page. `template/address.js` lists the names."""
    return "#" + urlencode({name: value for name, value in view.items() if value})


def _points(line: np.ndarray) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in (100 * np.abs(line - (0, 1))).round(1).tolist())


def _source(name: str) -> str:
    return files("mmil.reports.template").joinpath(name).read_text("utf-8")
