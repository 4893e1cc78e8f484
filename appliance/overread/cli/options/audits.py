"""The options that choose the model, the cohort and the plan of an audit."""

from collections.abc import Mapping
from typing import Any

import click

from overread.cli.options import DEVICE, FILE, FILE_OR_FOLDER, names, together, weights_options
from overread.cli.options.judges import judge_choice
from overread.core.choices import ModelChoice
from overread.services.audit.spec import AuditSpec, PlanOverrides

_COUNT = click.IntRange(min=1)

_model_option = click.option(
    "--model", help="A converted model, a weights folder, or a local server's URL."
)

drafts_option = click.option(
    "--drafts",
    "--reports",
    "reports",
    type=FILE_OR_FOLDER,
    help="In place of a model, its drafted reports: a sheet, HL7, FHIR, DICOM SR, or a folder.",
)

order_options = together(
    _model_option,
    click.option("--cohort", help="The name of an ingested cohort."),
    click.option("--plan", type=FILE, help="Default: all probes, and example limits."),
    click.option(
        "--profile",
        metavar="FILE",
        help="How the model is deployed: a file, or a name from `overread profile list`.",
    ),
    click.option(
        "--attacks",
        metavar="FILE",
        help="Your own wordings for the safety probes: see `overread attacks`.",
    ),
    click.option("--findings", callback=names, metavar="A,B", help="Default: all in the cohort."),
    click.option("--limit", type=_COUNT, help="Use a seeded sample of this many images."),
    click.option(
        "--sample", type=_COUNT, help="How many images each costly probe uses. Default: 60."
    ),
    click.option("--seed", type=click.IntRange(min=0), help="For samples, noise and intervals."),
    click.option("--pair-encoder", metavar="SOURCE", help="Mine pairs with this neutral encoder."),
    click.option(
        "--device", type=DEVICE, help="Where the model runs. It never falls back to the CPU."
    ),
    weights_options,
    click.option(
        "--general",
        is_flag=True,
        default=None,
        help="Run a weights folder on the general route, even if it has a family.",
    ),
)


def _parse_gpus(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[int] | None:
    given = names(context, option, None if text == "all" else text)
    if given and not all(each.isascii() and each.isdigit() and len(each) < 5 for each in given):
        raise click.BadParameter("give `all`, or numbers from 0 with commas between")
    return sorted(set(map(int, given))) if given else None


worker_options = together(
    click.option(
        "--gpus", callback=_parse_gpus, metavar="0,1", help="Default: all that are visible."
    ),
    click.option(
        "--workers", type=click.IntRange(1, 256), help="How many processes to use on CPUs."
    ),
    click.option("--cluster", metavar="ADDRESS", help="Run the workers on this Ray cluster."),
)

server_options = together(
    click.option("--served-model", metavar="ID", help="The model to ask a server for."),
    click.option(
        "--api-key-file",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True),
        help="A file that holds the server's key.",
    ),
    click.option(
        "--concurrency",
        type=click.IntRange(1, 256),
        help="How many requests to send a server at once. Default: 4.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0.1, 86400),
        help="Seconds to wait for a server. Default: 120.",
    ),
)

route_options = together(_model_option, drafts_option, server_options)

audit_options = together(
    click.option(
        "--closed-tokens",
        type=_COUNT,
        help="The most tokens in a reply to a closed question. Default: 64.",
    ),
    click.option(
        "--open-tokens", type=_COUNT, help="The most tokens in a free-text reply. Default: 96."
    ),
    click.option(
        "--ignore-fingerprint",
        is_flag=True,
        default=None,
        help="Continue even if a server's system_fingerprint varies.",
    ),
)


def audit_spec(flags: Mapping[str, Any]) -> AuditSpec:
    """Build an `AuditSpec` from a command's options. Each is named after the field it fills."""
    names = ("cohort", "plan", "reports", "resume", "rescore", "monitors", "month", "replaces")
    own: dict[str, Any] = {name: flags.get(name) for name in names}
    return AuditSpec(
        **own,
        saw_priors=bool(flags.get("saw_priors")),
        overrides=PlanOverrides(**{name: flags.get(name) for name in PlanOverrides.model_fields}),
        model=ModelChoice(**{name: flags.get(name) for name in ModelChoice.model_fields}),
        judge=judge_choice(flags),
    )


def refuse_drafts_with_a_model(spec: AuditSpec) -> None:
    if spec.reports and spec.model.given:
        raise click.UsageError("--drafts takes the place of a model and its options.")
