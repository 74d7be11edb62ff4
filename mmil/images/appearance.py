"""A summary of an image's pixels, by which its near-copies are found.

It is a stored format: 32 x 32 bytes, row by row, of the upright picture's luma (0.299 R + 0.587 G + 0.114 B),
squashed to a square with a Lanczos filter.
"""

from PIL import Image

from mmil.images.pictures import Picture

_SIDE = 32


def appearance(picture: Picture) -> bytes:
    """The image as a small grey square, row by row, by which its near-copies are found."""
    # In two steps, since a JPEG that is decoded at hardly more than the final size is blurred unlike its copies.
    larger = Image.fromarray(picture.preview((3 * _SIDE, 3 * _SIDE)))
    return larger.convert("L").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS).tobytes()
