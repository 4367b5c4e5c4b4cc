"""Reading a picture, however it arrives, as upright 8-bit RGB."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from multibox.errors import ImageError
from multibox.files import PathLike
from multibox.media.formats import UNREAD_SUFFIXES, format_of, heic_pixels, open_header

ImageSource = PathLike | bytes | bytearray | memoryview | Image.Image | np.ndarray
MAX_PIXELS = 256_000_000  # the largest phone photos have 200 million

# For each EXIF orientation: the turn that makes it upright, and whether the stored far edge ends up left, and on top.
TURNS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, True, False),
    3: (Image.Transpose.ROTATE_180, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, False, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, False, True),
}


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """Upright pixels, perhaps at a reduced scale, and the size of the upright original."""

    pixels: np.ndarray  # (h, w, 3) uint8 RGB
    width: int
    height: int
    reduction: int = 1  # original pixels along the side of one of `pixels`
    overhang: tuple[int, int] = (0, 0)  # original pixels by which `pixels` reach past the left and the top


def read_image(source: ImageSource, longer_side: int | None = None, *, both_sides: bool = False) -> Picture:
    """Decode a picture. Transparency is laid on white; an animated or multi-page file gives its first frame.

    Args:
        source: a path, a file's bytes, a PIL image, or a uint8 array of (H, W) or (H, W, 1, 3 or 4) channels.
        longer_side: lets a JPEG decode at a half, quarter or eighth of its size, as long as this side remains.
        both_sides: the shorter side must keep that length too.
    """
    if isinstance(source, np.ndarray):
        pixels = _array_pixels(source)
        return Picture(pixels, pixels.shape[1], pixels.shape[0])
    with opened_image(source) as image:
        orientation = orientation_of(image)
        width, height = upright_size(image, orientation)
        reduction = 1
        # A draft would change the caller's own image, and that of a HEIC file is its thumbnail.
        if longer_side and image is not source and image.format in ("JPEG", "MPO"):
            most = (min if both_sides else max)(width, height) // longer_side
            if most > 1 and (draft := image.draft(None, (max(image.width // most, 1), max(image.height // most, 1)))):
                reduction = round(max(width, height) / max(draft[1]))
        if image is not source and (image.format, image.mode, orientation) == ("HEIF", "RGB", 1):
            pixels = heic_pixels(image)
        else:
            pixels = np.asarray(upright_rgb(image, orientation))
    _, far_left, far_top = TURNS.get(orientation, (None, False, False))
    overhang = (-width % reduction * far_left, -height % reduction * far_top)
    return Picture(pixels, width, height, reduction, overhang)


def open_image(source: PathLike | bytes) -> Image.Image:
    """The whole picture as an upright RGB PIL image, with no metadata but an RGB colour profile."""
    with opened_image(source) as image:
        upright = upright_rgb(image, orientation_of(image))
        profile = image.info.get("icc_profile") or b""
        upright.info = {"icc_profile": profile} if profile[16:20] == b"RGB " else {}
        return upright


def image_size(source: PathLike | bytes) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with opened_image(source, verify=False) as image:
        return upright_size(image, orientation_of(image))


@contextmanager
def opened_image(source: ImageSource, verify: bool = True) -> Iterator[Image.Image]:
    """Open a picture, and turn whatever goes wrong while it is used into an ImageError."""
    is_path = isinstance(source, str | os.PathLike)
    if not (is_path or isinstance(source, bytes | bytearray | memoryview | Image.Image)):
        raise ImageError(
            f"A picture must be a path, bytes, a PIL image or a uint8 array (H, W, 3), not a {type(source).__name__}."
        )
    name = str(source) if is_path else "The picture"
    try:
        if isinstance(source, Image.Image):
            yield within_limit(source, name)
            return
        with Path(name).open("rb") if is_path else io.BytesIO(source) as file:  # type: ignore[arg-type]
            kind = format_of(file)
            # Most raw files pass for TIFF, and would give their small preview.
            if kind in (None, "TIFF") and Path(name).suffix.lower() in UNREAD_SUFFIXES:
                raise ImageError(f"{name} is camera raw or JPEG XL, which is not read: export it as JPEG first.")
            if kind is None:
                cause = "not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, GIF or BMP picture" if file.read(1) else "empty"
                raise ImageError(f"{name} is {cause}.")
            image = within_limit(open_header(file, kind), name)
            if verify and kind == "PNG":  # decoding alone does not look at the checksums of the pixels
                image.verify()
                file.seek(0)
                image = open_header(file, kind)
            yield image
    except ImageError:
        raise
    except MemoryError as error:
        raise ImageError(f"{name} does not fit in memory: shrink it first.") from error
    except Exception as error:  # decoders raise errors of every type on damaged files
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise ImageError(f"{name} cannot be read: {error.strerror.lower()}.") from error
        raise ImageError(f"{name} cannot be decoded: {' '.join(str(error).split()).rstrip('.')}.") from error


def within_limit(image: Image.Image, name: str) -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ImageError(
            f"{name} is {image.width} x {image.height} pixels, but pictures must have from 1 pixel "
            f"up to the limit of {MAX_PIXELS // 10**6} megapixels."
        )
    return image


def orientation_of(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # PNG's own method decodes the pixels
    except Exception:  # viewers show a picture with broken EXIF as it is stored
        return 1
    return value if value in TURNS else 1


def upright_size(image: Image.Image, orientation: int) -> tuple[int, int]:
    return image.size[::-1] if orientation >= 5 else image.size


def upright_rgb(image: Image.Image, orientation: int) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        rgba = image.convert("LA").convert("RGBA") if image.mode == "La" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return image.transpose(TURNS[orientation][0]) if orientation in TURNS else image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey pictures at 255, which leaves them white."""
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    if image.mode.startswith("I;16"):
        bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]
        white = 2.0**bits - 1
    else:  # 32-bit integers and floats have no fixed white: take the smallest usual one that fits
        peak = float(values.max())
        white = next((level for level in (1, 255, 65535) if peak <= level * 1.001), peak)
    grey = (values * np.float32(255 / white) + 0.5).clip(0, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _array_pixels(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.uint8:
        raise ImageError(f"An array must be uint8 from 0 to 255, not {array.dtype}: scale it and use astype('uint8').")
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise ImageError(
            f"An array must be one picture, (H, W, 3) RGB, (H, W, 4) RGBA or (H, W) grey, not of shape {array.shape}."
        )
    if math.prod(array.shape[:2]) > MAX_PIXELS:
        raise ImageError(f"An array of shape {array.shape} is past the limit of {MAX_PIXELS // 10**6} megapixels.")
    if array.shape[2:] == (3,):
        return array
    return np.asarray(upright_rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array), 1))
