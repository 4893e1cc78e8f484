"""Options and prompts that many commands share."""

import getpass
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from overread.core.errors import OverreadError
from overread.core.names import is_name
from overread.services.folders import filed_secret

F = TypeVar("F", bound=Callable[..., Any])

NEW_PASSPHRASE = "OVERREAD_NEW_PASSPHRASE_FILE"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
DEVICE = click.Choice(["cpu", "cuda"])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine several options into one decorator."""

    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _keep_user(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name is not None:
        context.meta["user"] = name


# `--user` may come before or after the command's name.
user_option = click.option(
    "--user",
    metavar="NAME",
    expose_value=False,
    callback=_keep_user,
    help="Default: the first user.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


# How published weights are read, to convert them or to audit them as they are.
weights_options = together(
    click.option("--adapter", metavar="SOURCE", help="A PEFT LoRA adapter to merge in."),
    click.option(
        "--precision",
        type=click.Choice(["fp32", "fp16", "bf16"]),
        help="Default: the family's safe half precision for a GPU, and fp32 for a CPU.",
    ),
    click.option(
        "--max-pixels",
        type=click.IntRange(min=1),
        help="Cap the size of the image that the model sees. Default: the checkpoint's own.",
    ),
)


def named_user() -> str | None:
    return click.get_current_context().meta.get("user")


def login_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # an account with no name
        name = ""
    return name if is_name(name) else "owner"


def names(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    """Parse an option's comma-separated list of names."""
    found = [name.strip() for name in (text or "").split(",") if name.strip()]
    if text is not None and not found:
        raise click.BadParameter("give one name or more, with commas between")
    return found or None


def secret(prompt: str, *, variable: str = "OVERREAD_PASSPHRASE_FILE", new: bool = False) -> str:
    """Read a secret from the file that the variable names, or else ask at the terminal.

    A secret is never taken from an argument.
    """
    if (filed := filed_secret(variable)) is not None:
        return filed
    if not sys.stdin.isatty():
        raise OverreadError(
            f"There is no terminal to ask for the {prompt.lower()}.",
            remedy=f"Put it in a file that only you can read, and set {variable} to its path.",
        )
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))


def recovery_key() -> str:
    return secret("Recovery key", variable="OVERREAD_RECOVERY_KEY_FILE")
