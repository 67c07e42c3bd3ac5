"""Re-encodes an uploaded image as a small PNG, so that nothing of the file but its pixels is ever served."""

import io
import struct
from base64 import b64decode, b64encode
from typing import IO

from PIL import Image, ImageOps

from memadmin.core.errors import Invalid
from memadmin.core.limits import KIB

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "ICO")
MAX_BYTES = 2048 * KIB
MAX_SIDE = 4096
BOXES = {"logo": (480, 160), "favicon": (64, 64)}
TOO_LARGE = "The file is over the limit of 2 MiB."
_DATA_URL = "data:image/png;base64,"
_TOO_WIDE = f"The image is over the limit of {MAX_SIDE:,} pixels a side."


def reencode(file: IO[bytes], kind: str) -> bytes:
    file.seek(0)
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Invalid(TOO_LARGE, field=kind)
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as opened:
            if max(opened.size) > MAX_SIDE:
                raise Invalid(_TOO_WIDE, field=kind)
            image = ImageOps.exif_transpose(opened)
            if image.mode == "I;16":  # Pillow would clip sixteen bits of grey to white, and not scale them.
                image = image.point(lambda value: value * (1 / 257))
            image = image.convert("RGBA")
    except Image.DecompressionBombError:
        raise Invalid(_TOO_WIDE, field=kind) from None
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, struct.error):
        if b"<svg" in data.lower():
            raise Invalid("An SVG can carry script, so it is not accepted. Export it as a PNG.", field=kind) from None
        raise Invalid("The file is damaged, or is not a PNG, JPEG, WebP, GIF or ICO image.", field=kind) from None
    image.thumbnail(BOXES[kind])
    size = (max(image.size),) * 2 if kind == "favicon" else image.size
    canvas = Image.new("RGBA", size)
    canvas.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    png = io.BytesIO()
    canvas.save(png, "PNG", optimize=True)
    return png.getvalue()


def to_data_url(png: bytes) -> str:
    return _DATA_URL + b64encode(png).decode()


def from_data_url(url: str, kind: str) -> bytes:
    """Read an image from a data URL in base64, and re-encode it like any upload."""
    try:
        data = b64decode(url.rpartition(";base64,")[2])
    except ValueError:
        data = b""
    return reencode(io.BytesIO(data), kind)
