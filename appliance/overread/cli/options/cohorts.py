"""These options tell `ingest` and `listen` which images to take, and how to read the rest."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

import click

from overread.cli.options import FILE_OR_FOLDER, names, together
from overread.core.consensus import CHOICES, DisagreementRule, Label
from overread.core.months import checked_month
from overread.core.pick_rule import SlicePick
from overread.ingest.picking import Filters, RuleChoice, views_named
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.services.cohorts.reports.taking import ReportOptions

_MEANINGS: Mapping[str, Label] = {"positive": "yes", "negative": "no", "unlabelled": ""}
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
    "date",
    "indication",
    "reader",
    "box",
    "ignore",
)


def _assignments(
    choices: Sequence[str],
) -> Callable[[click.Context, click.Parameter, Sequence[str]], dict[str, str]]:
    """Return a callback that parses NAME=VALUE options, whose values must be among `choices`."""

    def parse(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
        found = {
            left.strip(): right.strip().lower()
            for left, _, right in (g.rpartition("=") for g in given)
        }
        kinds = {re.sub(r"^finding *: *\S.*", "finding", value) for value in found.values()}
        if "" in found or kinds - set(choices):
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
    click.option("--month", metavar="YYYY-MM", help="Leave out the studies of other months."),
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
    click.option(
        "--whole-studies",
        is_flag=True,
        help="Keep every diagnostic view, each CT or MR as a volume, and each study's prior.",
    ),
    click.option(
        "--prefer-series",
        callback=names,
        metavar="A,B",
        help="Words in the description of the series that is a study's volume, such as FLAIR.",
    ),
)

sheet_options = together(
    click.option("--worksheet", metavar="NAME", help="Read only this worksheet of the labels."),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The code page of the labels, the questions and the reports, such as cp1250.",
    ),
    click.option(
        "--column",
        multiple=True,
        callback=_assignments(_ROLES),
        metavar="HEADING=ROLE",
        help=f"What a column is: {', '.join(_ROLES)}. finding:NAME names its finding too.",
    ),
    click.option(
        "--blank", type=click.Choice(["unlabelled", "negative"]), help="What a blank label means."
    ),
    click.option("--uncertain", type=click.Choice(list(_MEANINGS)), help="What -1 and ? mean."),
    click.option(
        "--word",
        multiple=True,
        callback=_assignments(list(_MEANINGS)),
        metavar="WORD=MEANING",
        help="What another label means, such as x=positive.",
    ),
    click.option(
        "--disagreement",
        type=click.Choice([rule.value for rule in CHOICES]),
        help="The label of a study whose readers disagree. Default: majority.",
    ),
)

report_options = together(
    click.option(
        "--reports",
        multiple=True,
        type=FILE_OR_FOLDER,
        help="Radiologists' reports: a sheet, HL7, FHIR, DICOM SR, or a folder. May be repeated.",
    ),
    click.option(
        "--findings", callback=names, metavar="A,B", help="Read these labels from the reports."
    ),
    click.option(
        "--unmentioned",
        type=click.Choice(["absent", "unlabelled"]),
        help="What a finding that a report leaves out is. Default: absent.",
    ),
    click.option(
        "--preliminary/--no-preliminary",
        default=None,
        help="Use a preliminary report where there is no final one. Default: no.",
    ),
    click.option(
        "--accession-field",
        metavar="FIELD",
        help="The HL7 field with the accession number, such as OBR-18. Default: auto.",
    ),
    click.option(
        "--match-patients/--no-match-patients",
        default=None,
        help="Attach a report only if its patient is the study's. Default: yes.",
    ),
)


class ReportFlags(TypedDict):
    """The values that Click passes for `report_options`."""

    reports: Sequence[Path]
    findings: Sequence[str] | None
    unmentioned: Literal["absent", "unlabelled"] | None
    preliminary: bool | None
    accession_field: str | None
    match_patients: bool | None


class ImageFlags(TypedDict):
    """The values that Click passes for `image_options`."""

    modality: Sequence[str] | None
    view: Sequence[str] | None
    body_part: Sequence[str] | None
    month: str | None
    prefer_view: Sequence[str] | None
    pick: SlicePick | None
    whole_studies: bool
    prefer_series: Sequence[str] | None


class SheetFlags(TypedDict):
    """The values that Click passes for `sheet_options`."""

    worksheet: str | None
    encoding: str | None
    column: Mapping[str, str]
    blank: str | None
    uncertain: str | None
    word: Mapping[str, str]
    disagreement: str | None


def parse_filters(flags: ImageFlags) -> Filters:
    return Filters(
        modalities=tuple(flags["modality"] or ()),
        views=views_named(tuple(flags["view"] or ())),
        body_parts=tuple(flags["body_part"] or ()),
        month=checked_month(flags["month"]) if flags["month"] else "",
    )


def parse_rule(flags: ImageFlags) -> RuleChoice:
    views, series = tuple(flags["prefer_view"] or ()), tuple(flags["prefer_series"] or ())
    return RuleChoice(flags["pick"], views_named(views), flags["whole_studies"], series)


def parse_hints(flags: SheetFlags) -> Hints:
    blank = _MEANINGS[flags["blank"] or "unlabelled"]
    uncertain = _MEANINGS[flags["uncertain"] or "unlabelled"]
    stated = {heading: role.partition(":") for heading, role in flags["column"].items()}
    return Hints(
        {heading: ColumnRole(role.strip()) for heading, (role, _, _) in stated.items()},
        flags["worksheet"],
        Vocabulary(blank, uncertain, {word: _MEANINGS[m] for word, m in flags["word"].items()}),
        flags["encoding"],
        {heading: name for heading, (_, _, name) in stated.items() if name},
        DisagreementRule(flags["disagreement"]) if flags["disagreement"] else None,
    )


def parse_reports(flags: ReportFlags) -> ReportOptions:
    return ReportOptions(
        flags["reports"],
        flags["findings"] or (),
        flags["unmentioned"],
        flags["preliminary"],
        flags["accession_field"],
        flags["match_patients"],
    )
