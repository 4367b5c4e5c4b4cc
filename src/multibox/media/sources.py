"""From the files, folders and globs that a user names to a list of pictures and videos."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from multibox.files import PathLike
from multibox.media.formats import IMAGE_SUFFIXES, UNREAD_SUFFIXES, format_of
from multibox.media.video_names import is_file, is_video

OUTPUT_MARKER = ".multibox-output"  # marks a folder of our own drawn copies or crops inside a scanned one
# The thumbnails and deleted files that disks and network drives keep, in folders whose names have no dot to hide them.
_SYSTEM_FOLDERS = {"@eadir", "@recycle", "#recycle", "$recycle.bin", "system volume information", "lost+found"}


def walk_files(folder: PathLike) -> Iterator[str]:
    """The files in and below a folder that are not hidden, in order of name, and any folder that cannot be listed."""
    return _walk(os.fspath(folder), set())


def walk_images(folder: PathLike) -> Iterator[Path]:
    """The files with a picture's suffix in and below a folder, in order of name. Hidden ones are passed over."""
    return (Path(path) for path in walk_files(folder) if _has_image_suffix(path))


def expand_sources(sources: Iterable[PathLike], videos: bool = False, unread: set[str] | None = None) -> list[str]:
    """Every picture that the sources name, once each and in order; with `videos`, every video too.

    A named file stays whatever it holds. So does a name that matches nothing and a folder that cannot be listed,
    so that reading it reports the cause. `unread` collects the photos passed over for their format, such as camera raw.
    """
    found: dict[str, str] = {}
    for source in sources:
        for path in _expand(os.fspath(source), videos, set() if unread is None else unread):
            found.setdefault(os.path.abspath(path), path)
    return list(found.values())


def _expand(source: str, videos: bool, unread: set[str]) -> Iterator[str]:
    if os.path.lexists(source):
        matches = [source]
        if not Path(source).is_dir():
            yield source
            return
    elif (videos and not is_file(source)) or not (matches := _matches(source)):
        yield source
        return
    seen: set[str] = set()
    for match in matches:
        for path in _walk(match, seen) if Path(match).is_dir() else [match]:
            if _is_picture(path) or (videos and _is_clip(path)):
                yield path
            elif os.path.splitext(path)[1].lower() in UNREAD_SUFFIXES:
                unread.add(path)


def _matches(pattern: str) -> list[str]:
    """A glob's suffix matches in any letter case, since cameras write .JPG where programs write .jpg."""
    pattern = os.path.expanduser(pattern)
    if not glob.has_magic(pattern):
        return glob.glob(pattern)
    stem, suffix = os.path.splitext(pattern)
    if suffix[1:].isalnum():
        suffix = re.sub("[A-Za-z]", lambda letter: f"[{letter[0]}{letter[0].swapcase()}]", suffix)
    skipped = _SYSTEM_FOLDERS.difference(pattern.lower().split(os.sep))
    paths = glob.glob(stem + suffix, recursive=True)
    return sorted(path for path in paths if skipped.isdisjoint(path.lower().split(os.sep)))


def _walk(folder: str, seen: set[str]) -> Iterator[str]:
    pending = [folder]
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in seen:  # links are followed, but not in circles
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_dir()) for entry in listing if not _is_hidden(entry.name))
        except OSError:
            yield folder
            continue
        prefix = "" if folder == os.curdir else folder
        yield from (os.path.join(prefix, name) for name, is_folder in entries if not is_folder)
        below = (os.path.join(prefix, name) for name, is_folder in reversed(entries) if is_folder)
        pending.extend(path for path in below if not os.path.lexists(Path(path, OUTPUT_MARKER)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def _has_image_suffix(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def _is_clip(name: str) -> bool:
    return (Path(name).is_file() or not Path(name).exists()) and is_video(name)


def _is_picture(name: str) -> bool:
    path = Path(name)
    if not path.is_file():  # reading a pipe would wait for ever
        return path.is_dir() or (_has_image_suffix(name) and not path.exists())
    if _has_image_suffix(name):
        return True
    try:
        with path.open("rb") as file:
            # Camera raw files look like TIFF, and plain text can look like BMP or PPM.
            return format_of(file) not in (None, "TIFF", "BMP", "PPM")
    except OSError:
        return False
