"""The flags that choose a judge."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from overread.cli.options import DEVICE, FILE, together
from overread.core.choices import JudgeChoice

Choice = TypeVar("Choice", bound=JudgeChoice)


def _options(flag: str, whose: str, what: str) -> Callable[[Any], Any]:
    """Return a flag that names a judge, with the flags that set that judge's options."""
    return together(
        click.option(flag, metavar="MODEL", help=what),
        click.option(
            f"{flag}-served-model", metavar="ID", help=f"The model to ask the {whose}'s server for."
        ),
        click.option(
            f"{flag}-api-key-file",
            type=FILE,
            help=f"A file that holds the key of the {whose}'s server.",
        ),
        click.option(
            f"{flag}-device",
            type=DEVICE,
            help=f"Where the {whose} runs, if it is an instruct judge on this machine.",
        ),
        click.option(
            f"{flag}-ignore-fingerprint",
            is_flag=True,
            default=None,
            help=f"Continue even if the system_fingerprint of the {whose}'s server varies.",
        ),
    )


judge_options = _options(
    "--judge",
    "judge",
    "An instruct judge: a converted model, a weights folder or a local server's URL. "
    "Default: the compact judge.",
)
against_options = _options(
    "--against",
    "second judge",
    "A second judge to measure on the same rows: `compact`, or anything that --judge takes.",
)


def judge_choice(flags: Mapping[str, Any]) -> JudgeChoice:
    return choice_from(flags, JudgeChoice)


def choice_from(flags: Mapping[str, Any], kind: type[Choice]) -> Choice:
    """Return the choice that is given by the flags with this kind's prefix."""
    name = kind.FLAG_PREFIX.strip("-")
    key_file = flags.get(f"{name}_api_key_file")
    return kind(
        model=flags.get(name),
        served_model=flags.get(f"{name}_served_model"),
        api_key_file=str(key_file.resolve()) if key_file else None,
        device=flags.get(f"{name}_device"),
        ignore_fingerprint=flags.get(f"{name}_ignore_fingerprint"),
    )
