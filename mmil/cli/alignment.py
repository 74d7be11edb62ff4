"""Text in aligned columns."""

from collections.abc import Iterator, Sequence


def aligned(rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """Aligned columns, the first `left` of them to the left. Control characters in names are shown, not sent."""
    cells = [[text if (text := str(cell)).isprintable() else ascii(text) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join((str.ljust if i < left else str.rjust)(cell, widths[i]) for i, cell in enumerate(row)).rstrip()
