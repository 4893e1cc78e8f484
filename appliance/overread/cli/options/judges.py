"""The flags that choose a judge."""

from collections.abc import Mapping
from typing import Any

import click

from overread.cli.options import FILE, together
from overread.core.choices import JudgeChoice

judge_options = together(
    click.option(
        "--judge",
        metavar="MODEL",
        help="An instruct judge: a converted model, a weights folder or a local server's URL. "
        "Default: the compact judge.",
    ),
    click.option(
        "--judge-served-model", metavar="ID", help="The model to ask the judge's server for."
    ),
    click.option(
        "--judge-api-key-file", type=FILE, help="A file that holds the key of the judge's server."
    ),
    click.option(
        "--judge-device", type=click.Choice(["cpu", "cuda"]), help="Where an instruct judge runs."
    ),
    click.option(
        "--judge-ignore-fingerprint",
        is_flag=True,
        default=None,
        help="Continue even if the system_fingerprint of the judge's server varies.",
    ),
)


def judge_choice(flags: Mapping[str, Any]) -> JudgeChoice:
    key_file = flags.get("judge_api_key_file")
    return JudgeChoice(
        model=flags.get("judge"),
        served_model=flags.get("judge_served_model"),
        api_key_file=str(key_file.resolve()) if key_file else None,
        device=flags.get("judge_device"),
        ignore_fingerprint=flags.get("judge_ignore_fingerprint"),
    )
