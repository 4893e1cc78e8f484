"""The command that times a model in overread and in the baselines."""

from typing import Any

import click

from overread.cli.options import DEVICE, FILE_OR_FOLDER, json_option
from overread.cli.options.audits import server_options
from overread.cli.output import emit, paragraph, print_line, show_progress, table
from overread.core.choices import ModelChoice
from overread.core.errors import CheckFailed, join_names
from overread.services.bench.benchmark import BenchmarkSpec, measure
from overread.services.bench.records import BaselineResult, BenchmarkResult, Range, WorkResult
from overread.services.folders import Folders

_COUNT = click.IntRange(1, 10_000)
_TITLES = {
    "closed": "Closed questions",
    "battery": "The whole battery, with no judge",
    "drafts": "Drafted reports",
}
_SERVER = ("served_model", "api_key_file", "concurrency", "timeout")


@click.command()
@click.option("--model", required=True, help="A converted model.")
@click.option("--weights", metavar="SOURCE", help="Its source. Default: the fetched model.")
@click.option("--adapter", metavar="SOURCE", help="The adapter that was merged into it, if any.")
@click.option("--device", type=DEVICE, help="For overread and the baselines.")
@click.option("--work", type=click.Choice(list(_TITLES)), help="Default: all three.")
@click.option(
    "--films", type=FILE_OR_FOLDER, help="A folder of real images. Default: synthetic ones."
)
@click.option(
    "--images",
    type=click.IntRange(1, 64),
    help="Default: 16 for closed questions and for drafts, 4 for the battery.",
)
@click.option("--rounds", type=_COUNT, help="How many times to repeat each timing. Default: 2.")
@click.option(
    "--sample",
    type=_COUNT,
    help="About how many requests to time through `generate` in each round. Default: 6.",
)
@click.option(
    "--batch",
    type=click.IntRange(2, 256),
    help="The batch size for batched `generate`. Default: 4.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), help="The seed for sampling images and requests."
)
@click.option("--server", metavar="URL", help="Also time this OpenAI-compatible server.")
@server_options
@json_option
def bench(work: str | None, server: str | None, as_json: bool, **flags: Any) -> None:
    """Time the same requests through overread and through transformers. Needs no vault.

    Example: overread bench --model small --work closed
    """
    given = {name: value for name, value in flags.items() if value is not None}
    served = {name: given.pop(name) for name in _SERVER if name in given}
    if served and not server:
        raise click.UsageError("A server's options need --server.")
    choice = ModelChoice(model=server, **served) if server else None
    spec = BenchmarkSpec(**given, work=[work] if work else list(_TITLES), server=choice)
    with show_progress() as progress:
        found = measure(Folders.from_environment(), spec, progress)
    if as_json:
        emit(found)
    else:
        _show(found)
    baselines = (baseline for each in found.work for baseline in each.peers)
    if unlike := {baseline.name for baseline in baselines if baseline.agrees is False}:
        raise CheckFailed(
            f"These baselines answer differently from overread: {join_names(unlike)}.",
            remedy="Their times are not comparable. Check that each has the same weights, "
            "precision and image size.",
        )


def _show(found: BenchmarkResult) -> None:
    model, machine = found.model, found.machine
    gpu = f"{machine.gpu.name}, " if machine.gpu else ""
    paragraph(
        f"{model.name} on {model.runtime} in {model.precision}; {gpu}"
        f"threads: {machine.threads}; {found.films} films. "
        "Each figure is the median of the rounds, with their range."
    )
    for work in found.work:
        print_line()
        counts = f"{work.requests:,} requests, images: {work.images}"
        paragraph(f"{_TITLES[work.name]}: {counts}", "bold")
        _show_times(work)
        _show_notes(work)


def _show_times(work: WorkResult) -> None:
    whole = work.process_seconds
    rows = [["overread", _format_range(work.seconds), "", ""]]
    if whole:
        rows.append(["overread audit, the process", _format_range(whole), "", ""])
    for baseline in sorted(work.peers, key=lambda each: not each.fair):
        figures = map(_format_range, (baseline.seconds, baseline.ratio, baseline.process_ratio))
        rows.append([f"{baseline.name} *" if baseline.scaled else baseline.name, *figures])
    columns = ["", "Seconds", "Times overread's"]
    if whole:
        columns.append("Times the process's")
    table(columns, (row[: len(columns)] for row in rows))


def _show_notes(work: WorkResult) -> None:
    roofline = work.floor
    library = max(roofline.rates, key=roofline.rates.__getitem__)
    if fair := next((baseline for baseline in work.peers if baseline.fair), None):
        ratio = _format_range(fair.process_ratio, ".2f")
        paragraph(f"The fair peer, {fair.name}, takes {ratio} times the process's time.", "bold")
    if work.judge:
        paragraph(f"The process includes judging the drafts, by {work.judge}.")
    if any(baseline.scaled for baseline in work.peers):
        paragraph("* Timed on a seeded sample of the requests, and scaled up to them all.")
    for baseline in work.peers:
        paragraph(
            f"{baseline.name}: {baseline.timed} requests timed. {_describe_agreement(baseline)}"
        )
    paragraph(
        f"Roofline: {sum(roofline.operations.values()) / 1e9:,.0f} GFLOP at the "
        f"{roofline.rates[library] / 1e9:,.0f} GFLOP/s of {library} is {roofline.seconds:.1f} "
        f"seconds. overread reaches {_format_range(roofline.share, '.0%')} of that rate."
    )
    paragraph(f"Outside the model: {_format_range(work.outside_share, '.1%')} of the run.")
    paragraph("Load average: {:.1f} before, {:.1f} after.".format(*work.load))
    for probe, why in work.probes_not_run.items():
        paragraph(f"Not run: {probe}, as {why}.")


def _describe_agreement(baseline: BaselineResult) -> str:
    same = baseline.compared - baseline.differing
    sentences = {
        f"{same} of the {baseline.compared} answers compared are the same.": baseline.compared,
        f"{baseline.failed} failed.": baseline.failed,
        f"Margins moved by up to {baseline.shift:.1g}.": baseline.margins,
        "Nothing shows that it answers as overread does.": baseline.agrees is None,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _format_range(spread: Range | None, form: str = ",.1f") -> str:
    if spread is None:
        return ""
    median, low, high = (format(each, form) for each in (spread.median, spread.low, spread.high))
    return median if low == high else f"{median} ({low} to {high})"
