"""The flags that choose a judge."""

from pathlib import Path
from typing import Any

import click

from overread.cli.options import FILE, together

_FLAGS = {
    "judge": "model",
    "judge_served_model": "served_model",
    "judge_api_key_file": "api_key_file",
    "judge_device": "device",
    "judge_ignore_fingerprint": "ignore_fingerprint",
}


judge_options = together(
    click.option(
        "--judge",
        metavar="MODEL",
        help="An instruct judge: a converted model, a weights folder or a local server's URL. "
        "Default: the compact judge.",
    ),
    click.option("--judge-served-model", metavar="ID", help="The id that its server serves."),
    click.option("--judge-api-key-file", type=FILE, help="A file with that server's key."),
    click.option(
        "--judge-device", type=click.Choice(["cpu", "cuda"]), help="Where that judge runs."
    ),
    click.option(
        "--judge-ignore-fingerprint",
        is_flag=True,
        default=None,
        help="Go on though that server's system_fingerprint varies.",
    ),
)


def judge_choice(flags: dict[str, Any]) -> dict[str, Any]:
    """Take the judge's flags out of `flags`, and give those that were set as a `JudgeChoice`'s."""
    given = {field: flags.pop(flag, None) for flag, field in _FLAGS.items()}
    return {
        field: str(value.resolve()) if isinstance(value, Path) else value
        for field, value in given.items()
        if value is not None
    }
