"""Writing files so that a reader never sees half of one."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import overload

PathLike = str | os.PathLike[str]


@overload
def home_expanded(path: PathLike) -> str: ...
@overload
def home_expanded(path: None) -> None: ...
def home_expanded(path: PathLike | None) -> str | None:
    """Python, and a shell after `--out=`, leave a leading ~ as it is, and writing there would make a folder named ~."""
    return None if path is None else os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user)


def is_stream(path: PathLike) -> bool:
    """Whether the path is a device or a pipe."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def stops_all_writing(error: Exception) -> bool:
    """Whether a job's other outputs would fail in the same way, so that going on is of no use."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EROFS, errno.EACCES)


@contextmanager
def atomic_path(target: PathLike, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which replaces `target` if the block succeeds and is removed if not.

    Args:
        target: its folders are made if they are missing.
        durable: also wait for the disk, so that a power cut keeps either the old file or the new one.
    """
    if is_stream(target):  # replacing /dev/null or a pipe would destroy it
        yield Path(target)
        return
    target = Path(target)
    if target.is_symlink():
        target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)  # a private file stays private
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):  # the user knows only the target's name
            error.filename = str(target)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(target: PathLike, content: str | bytes) -> None:
    """Write a whole file at once; text becomes UTF-8."""
    with atomic_path(target) as draft:
        draft.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
