"""The picture formats that multibox opens, recognised by content."""

from importlib import import_module
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile

IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .heic .heif .hif .avif .tif .tiff .gif .bmp .ppm .pgm .pbm".split()  # noqa: SIM905
)
# Photos that are not read: camera raw, and JPEG XL.
UNREAD_SUFFIXES = frozenset(".dng .cr2 .cr3 .nef .nrw .arw .raf .orf .rw2 .pef .srw .jxl".split())  # noqa: SIM905
# Pillow knows more, but some of those run other programs. Each plugin is imported only when it is reached.
_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "WEBP": "WebP",
    "GIF": "Gif",
    "TIFF": "Tiff",
    "BMP": "Bmp",
    "PPM": "Ppm",
}
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_HEADER_BYTES = 64


def format_of(file: IO[bytes]) -> str | None:
    """Pillow's name for the file's format, or None. The file is left at its start."""
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    if header[4:8] == b"ftyp":
        brands = {header[start : start + 4] for start in range(8, min(int.from_bytes(header[:4]), len(header)), 4)}
        return "AVIF" if brands & {b"avif", b"avis"} else "HEIF" if brands.intersection(_HEIC_BRANDS) else None
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        accepts = Image.OPEN[name][1]
        if accepts is not None and accepts(header):
            return name
    return None


def open_header(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    """Open a file of a known format without decoding it.

    `Image.open` would apply Pillow's process-wide pixel limit, which refuses 200 MP photos and is not ours to change.
    """
    if name == "HEIF":
        return import_module("pillow_heif").HeifImageFile(file)
    if name == "AVIF":
        import_module("PIL.AvifImagePlugin")
    return Image.OPEN[name][0](file, "")


def heic_pixels(image: Any) -> np.ndarray:
    """An RGB HEIC file that `open_header` opened, without the three copies on the way through Pillow."""
    image.fp.seek(0)
    return np.asarray(import_module("pillow_heif").open_heif(image.fp))
