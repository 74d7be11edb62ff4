"""What the sections share: the image files, the plots made so far, and notices for the reader."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmil.data.catalog import Image
from mmil.errors import UnreadableError
from mmil.images.pictures import Picture
from mmil.reports.drawing import data_address
from mmil.sources.pictures import unchanged_picture
from mmil.stores.contents import Source


@dataclass
class Materials:
    jobs: int | None
    missing: set[str] = field(default_factory=set)
    figures: dict[str, tuple[str, tuple[Any, ...]]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def picture(self, source: Source, image: Image) -> Picture | None:
        """None if the file is gone or is another image now."""
        try:
            return unchanged_picture(Path(source.catalog.root, image.path), image.digest, source.header.recipe)
        except UnreadableError:
            self.missing.add(image.path)
            return None

    def plot(self, name: str, draw: str, *arguments: Any) -> str:
        """As `keep`, and give the plot's address for the page."""
        return data_address(self.rendered(self.keep(name, draw, *arguments), "svg"), "image/svg+xml")

    def keep(self, name: str, draw: str, *arguments: Any) -> str:
        """Note a function of `plots` for --figures, and give the name of its file."""
        self.figures[name := re.sub(r"\W+", "-", name).strip("-")] = draw, arguments
        return name

    def rendered(self, name: str, format: str) -> bytes:
        from mmil.reports import plots  # Matplotlib takes longer to load than a small page to make

        draw, arguments = self.figures[name]
        return plots.rendered(getattr(plots, draw)(*arguments), format)
