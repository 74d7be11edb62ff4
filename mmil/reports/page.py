"""Fill the page's template. Every value is escaped."""

from typing import Any

import jinja2

from mmil import __version__
from mmil.evaluation.names import CLASS_FIGURES, FIGURES, percent
from mmil.messages import count


def render(first_line: str, content: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmil.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": lambda value: percent(value, 1), "counted": count}
    names = {"version": __version__, "FIGURES": FIGURES, "CLASS_FIGURES": CLASS_FIGURES}
    return first_line + environment.get_template("page.html").render(content | names)
