"""The command that lists the cases behind a figure."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import click

from overread.analysis import formatting
from overread.analysis.cases.case_detail import CaseDetail, ImageConversation
from overread.analysis.cases.case_list import CaseEntry, Query, facets, tag_name
from overread.analysis.cases.image_stacks import listed
from overread.cli.options import NEW_FILE, json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import (
    emit,
    fields,
    paragraph,
    print_line,
    print_warnings,
    table,
    wrote_png,
)
from overread.cli.output.drafts import show_draft
from overread.core.errors import OverreadError
from overread.core.messages import Turn
from overread.services.audit import case_lookup
from overread.services.audit.case_lookup import RunMetric

_SPEAKERS = {"system": "System", "user": "Prompt", "assistant": "Model"}


def _parse_tags(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if not all(tag and level for tag, _, level in pairs):
        raise click.BadParameter("write it as TAG=LEVEL, such as finding=effusion")
    return {tag.strip(): level.strip() for tag, _, level in pairs}


@click.command()
@click.argument("metric")
@click.option("--run", metavar="RUN", help="Default: the latest.")
@click.option(
    "--by", multiple=True, callback=_parse_tags, metavar="TAG=LEVEL", help="The figure's slice."
)
@click.option(
    "--where",
    multiple=True,
    callback=_parse_tags,
    metavar="TAG=LEVEL",
    help="Only these of its cases, such as value=0 or said=no.",
)
@click.option(
    "--search", default="", metavar="TEXT", help="Only cases with this text in an exchange."
)
@click.option("--sort", default="worst", help="worst (default), best, number, case, or a tag.")
@click.option(
    "--show",
    type=click.IntRange(min=1),
    metavar="N",
    help="Show the case with this number in full.",
)
@click.option(
    "--out", type=NEW_FILE, help="With --show: write its images as one PNG, which is not encrypted."
)
@user_option
@json_option
def cases(
    metric: str,
    run: str | None,
    by: dict[str, str],
    where: dict[str, str],
    search: str,
    sort: str,
    show: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """List the cases behind a figure, or show one's prompts and replies. Access is logged.

    Example: overread cases reliance.dangerous --by label=yes --where value=1
    """
    if out and not show:
        raise click.UsageError("--out needs --show.")
    vault = unlock_vault()
    run_metric = case_lookup.find_metric(vault, run, metric, by)
    found = case_lookup.entries(vault, run_metric)
    if erased := run_metric.erased(found):
        print_warnings(f"{erased} of this figure's cases have been erased since the run.")
    if show is None:
        case_lookup.check(found, query := Query(where, search, sort))
        matching = case_lookup.filter_cases(vault, run_metric, found, query)
        if as_json:
            listing = {"figure": asdict(run_metric.figure), "erased": erased}
            return emit({"run": run_metric.run, **listing, "cases": list(map(_as_json, matching))})
        return _show_list(run_metric, matching, len(found))
    if show > len(found):
        raise OverreadError(
            f"This figure has {len(found)} cases.", remedy="Leave --show out to list their numbers."
        )
    detail = case_lookup.open_case(vault, run_metric, found[show - 1])
    size = case_lookup.write_images(vault, run_metric, detail, out) if out else None
    if as_json:
        return emit({"run": run_metric.run, **_as_json(detail.entry), **_exchanges(detail)})
    _show(detail)
    if vault.may("review.accession"):
        case = detail.entry.case
        paragraph(
            f"\n`overread review accession {case}` gives its study's accession number, and "
            f"`overread review correct {case}` corrects its label."
        )
    if out and size:
        wrote_png(out, size)


def _as_json(entry: CaseEntry) -> dict[str, Any]:
    value = entry.seen.value
    missing = getattr(value, "value", None)
    about = {"number": entry.number, "case": entry.case, "patient": entry.patient}
    about["id"] = entry.seen.subjects[0].id
    return {**about, "value": None if missing else value, "missing": missing, "by": entry.tags}


def _exchanges(detail: CaseDetail) -> dict[str, Any]:
    return {
        "about": dict(detail.about),
        "drafts": detail.drafts,
        "exchanges": [
            {
                "image": asdict(showing.images[0]) if showing.stacks else None,
                "condition": showing.caption,
                "images": _images(showing),
                "turns": _turns(step.turns),
                "reply": step.reply.text,
                "finish": step.reply.finish,
                "probabilities": step.chances,
                "judge": list(map(asdict, step.rulings)),
            }
            for showing in detail.showings
            for step in showing.steps
        ],
    }


def _images(showing: ImageConversation) -> list[dict[str, Any]]:
    return [
        {**asdict(image), "caption": listed(stack.name, *stack.notes, stack.position(place))}
        for stack in showing.stacks
        for place, image in enumerate(stack.images)
    ]


def _turns(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """Return turns in which each image is its place in the exchange's `images`, from 0."""
    places = count()
    return [
        {
            "speaker": turn.speaker,
            "text": turn.text,
            "parts": [
                {"text": part} if isinstance(part, str) else {"image": next(places)}
                for part in turn.parts
            ],
        }
        for turn in turns
    ]


def _show_list(run_metric: RunMetric, matching: Sequence[CaseEntry], total: int) -> None:
    value, interval, *_ = formatting.cells(run_metric.metric, run_metric.figure)
    metric = run_metric.metric
    print_line(f"{metric.label} in run {run_metric.run}: {value} ({interval}). {metric.meaning}\n")
    if matching:
        tags = [tag for tag in facets(matching) if tag not in ("value", *run_metric.figure.by)]
        rows = ((e.number, e.case, e.value, *(e.tags.get(t, "") for t in tags)) for e in matching)
        table(("number", "case", "value", *tags), rows, left=3 + len(tags))
    print_line(
        f"\n{len(matching)} of {total} cases. --show NUMBER gives one's prompts and replies."
    )


def _show(detail: CaseDetail) -> None:
    tags = [(tag_name(tag), level) for tag, level in detail.entry.tags.items()]
    fields([*detail.about, ("Value", detail.entry.value), *tags])
    if not detail.showings:
        print_line("\nIts prompts and replies have been erased.")
    for draft in detail.drafts:
        show_draft(draft)
    for showing in detail.showings:
        print_line(f"\n== {showing.caption}")
        for stack in showing.stacks:
            if stack.name:
                print_line(f"   {stack.caption}")
        for steps in showing.by_prompt():
            said = [(_SPEAKERS[speaker], text) for speaker, text in steps[0].messages]
            for step in steps:
                chances = ", ".join(f"{option} {p:.1%}" for option, p in step.chances.items())
                reply = "The draft above." if detail.marks(step) else step.reply.text
                said.append((step.heading, chances or reply))
                said += [("Judge", ruling.words) for ruling in step.rulings]
            print_line()
            for name, text in said:
                print_line(f"{name:8} " + text.replace("\n", "\n" + " " * 9))
