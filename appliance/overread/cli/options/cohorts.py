"""The flags by which `ingest` and `listen` choose images, and those that explain a sheet."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from overread.cli.options import names, together
from overread.ingest.picking import Filters, views_named
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints

_MEANINGS: Mapping[str, Any] = {"positive": "yes", "negative": "no", "unlabelled": ""}
_ROLES = (
    "accession",
    "study",
    "image",
    "file",
    "patient",
    "finding",
    "list",
    "group",
    "report",
    "ignore",
)


def _pairs(
    choices: Sequence[str],
) -> Callable[[click.Context, click.Parameter, Sequence[str]], dict[str, str]]:
    def parse(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
        found = {
            left.strip(): right.strip().lower()
            for left, _, right in (g.rpartition("=") for g in given)
        }
        if "" in found or set(found.values()) - set(choices):
            raise click.BadParameter(f"write it with = and then one of: {', '.join(choices)}")
        return found

    return parse


cohort_option = click.option("--cohort", required=True, metavar="NAME", help="The cohort's name.")

image_options = together(
    click.option(
        "--modality", callback=names, metavar="A,B", help="Take only these, such as CR,DX."
    ),
    click.option(
        "--view", callback=names, metavar="A,B", help="Take only these: PA, frontal, unknown..."
    ),
    click.option(
        "--body-part", callback=names, metavar="A,B", help="Take only these, such as CHEST."
    ),
    click.option(
        "--prefer-view",
        callback=names,
        metavar="A,B",
        help="Which view is a study's case. Default: frontal.",
    ),
    click.option(
        "--pick",
        type=click.Choice(["middle", "first", "last", "all"]),
        help="Which slice or frame is the case. Default: middle. `all` makes each file a case.",
    ),
)

sheet_options = together(
    click.option("--worksheet", metavar="NAME", help="Read only this worksheet of the labels."),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The code page of the labels and the questions, such as cp1250.",
    ),
    click.option(
        "--column",
        multiple=True,
        callback=_pairs(_ROLES),
        metavar="HEADING=ROLE",
        help=f"What a column is: {', '.join(_ROLES)}.",
    ),
    click.option(
        "--blank", type=click.Choice(["unlabelled", "negative"]), help="What a blank label means."
    ),
    click.option("--uncertain", type=click.Choice(list(_MEANINGS)), help="What -1 and ? mean."),
    click.option(
        "--word",
        multiple=True,
        callback=_pairs(list(_MEANINGS)),
        metavar="WORD=MEANING",
        help="What another label means, such as x=positive.",
    ),
)


def chosen(flags: Mapping[str, Any]) -> dict[str, Any]:
    """`filters` and `rule`, from `image_options`."""
    modalities, views, parts, preferred = (
        tuple(flags[name] or ()) for name in ("modality", "view", "body_part", "prefer_view")
    )
    return {
        "filters": Filters(modalities, views_named(views), parts),
        "rule": {"pick": flags["pick"], "views": views_named(preferred)},
    }


def hinted(flags: Mapping[str, Any]) -> Hints:
    """From `sheet_options`."""
    blank, uncertain = (_MEANINGS[flags[name] or "unlabelled"] for name in ("blank", "uncertain"))
    return Hints(
        {heading: ColumnRole(role) for heading, role in flags["column"].items()},
        flags["worksheet"],
        Vocabulary(blank, uncertain, {word: _MEANINGS[m] for word, m in flags["word"].items()}),
        flags["encoding"],
    )
