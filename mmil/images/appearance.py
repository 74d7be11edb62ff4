"""A summary of an image's pixels, by which its near-copies are found."""

from mmil.images.pictures import Picture


def appearance(picture: Picture) -> bytes:
    pixels = picture.resized((16, 16))
    return (pixels if pixels.ndim == 2 else pixels[..., 1]).tobytes()
