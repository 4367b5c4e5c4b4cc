"""The `multibox` command: its subcommands, and how errors become exit statuses."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

import multibox
from multibox.cli.console import say
from multibox.errors import MultiboxError, UsageError

COMMANDS = ("detect", "blur", "check", "train", "eval", "export", "explain", "serve", "models")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None
        except (MultiboxError, OSError) as error:
            say(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None

    return run


def _show_version(asked: bool) -> None:
    if asked:
        print(f"multibox {multibox.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find faces and objects with single-shot detectors, and train them on your own labels."""


for _name in COMMANDS:
    app.command(_name)(_reporting(getattr(import_module(f"multibox.cli.{_name}"), f"{_name}_command")))


def main() -> None:
    from PIL import Image

    gc.set_threshold(50_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # the collection at exit would take a seventh of a short run
    Image.MAX_IMAGE_PIXELS = None  # we have a limit of our own, and this process is ours
    warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata in a picture that reads well
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="multibox")
