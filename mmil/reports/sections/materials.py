"""What the sections share: the image files, the plots made so far, and notices for the reader."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.axes import Axes

from mmil.data.catalog import Image
from mmil.errors import UnreadableError
from mmil.images.pictures import Picture
from mmil.reports import plots
from mmil.reports.drawing import data_address
from mmil.sources.pictures import unchanged_picture
from mmil.stores.contents import Source


@dataclass
class Materials:
    jobs: int | None
    missing: set[str] = field(default_factory=set)
    figures: dict[str, Axes] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def picture(self, source: Source, image: Image) -> Picture | None:
        """None if the file is gone or is another image now."""
        try:
            return unchanged_picture(Path(source.catalog.root, image.path), image.digest, source.header.recipe)
        except UnreadableError:
            self.missing.add(image.path)
            return None

    def plot(self, name: str, axes: Axes) -> str:
        """Keep a plot for saving, and give its address for the page."""
        self.figures[re.sub(r"\W+", "-", name).strip("-")] = axes
        return data_address(plots.rendered(axes, "svg"), "image/svg+xml")
