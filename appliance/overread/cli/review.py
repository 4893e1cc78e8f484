"""The commands with which a clinician grades replies, to check and correct the judge."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from textwrap import wrap

import click

from overread.analysis.review.agreement import TaskAgreement
from overread.cli import review_cases
from overread.cli.options import FILE, json_option, names, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import (
    emit,
    fields,
    paragraph,
    print_line,
    print_notice,
    show_progress,
    table,
)
from overread.cli.output.events import printing_events
from overread.cli.output.results import show_decisions, show_results
from overread.cli.review_marks import ask_for_marks
from overread.core.errors import OverreadError
from overread.core.review import LABEL
from overread.services.audit.viewing import view_results
from overread.services.folders import Folders
from overread.services.review import grading, offline, overrides, sampling, submissions
from overread.services.review.agreement_text import agreement_lines
from overread.services.review.grading import ReviewItem
from overread.services.review.import_text import import_notes
from overread.services.review.offline import import_grades
from overread.services.review.sampling import SampleStatus
from overread.vault.store import Vault

_run_argument = click.argument("run", required=False)
_tasks_option = click.option(
    "--tasks", metavar="A,B", callback=names, help="Only these tasks, such as reading or label."
)
_reviewer_option = click.option(
    "--for", "reviewer", metavar="NAME", help="A clinician who grades offline. Default: you."
)


@click.group(invoke_without_command=True)
@user_option
@click.pass_context
def review(context: click.Context) -> None:
    """Correct a run's figures by a clinician's grades of a blinded random sample of its replies.

    Labels that a machine read from reports are graded too, as the task `label`.

    With no subcommand, it draws the latest run's sample if there is none, and shows the review's
    progress. There are three ways to grade: `grade` in this terminal; `export` a page for a browser
    and `import` its grades; or take the `items` to your own tool and `submit` its grades.

    Example: overread review export --for dr-rao --out review.html
    """
    if context.invoked_subcommand is None:
        vault = unlock_vault(Folders.from_environment())
        if vault.may("review.draw"):
            sampling.ensure_drawn(vault, None)
        _show_sample(sampling.status(vault, None))
        _show_agreement(grading.agreement(vault, None))
        _show_judged_criteria(vault, None)


@review.command()
@_run_argument
@click.option(
    "--size",
    type=click.IntRange(1, 10_000),
    help="How many to draw for each task. Default: 100 replies, and 200 labels a finding.",
)
@click.option(
    "--needed", is_flag=True, help="Draw as many as each undecided criterion is estimated to need."
)
@click.option("--metric", metavar="ID", help="With --needed: only for this metric or probe.")
@_tasks_option
@user_option
@json_option
def draw(
    run: str | None,
    size: int | None,
    needed: bool,
    metric: str | None,
    tasks: list[str] | None,
    as_json: bool,
) -> None:
    """Draw a run's sample, or extend it. Replies that were drawn are never replaced.

    Example: overread review draw r-0003 --needed --metric factuality.sensitivity
    """
    if (needed and size) or (metric and not needed):
        raise click.UsageError("Give either --size, or --needed with or without --metric.")
    vault = unlock_vault(Folders.from_environment())
    if needed:
        sample = sampling.draw_needed(vault, run, metric, tasks or ())
    else:
        sample = sampling.draw(vault, run, size, tasks or ())
    if as_json:
        emit({"sample": sample})
    else:
        _show_sample(sample)


@review.command()
@_run_argument
@click.option("--for", "reviewer", metavar="NAME", help="List what this reviewer has not graded.")
@_tasks_option
@user_option
@json_option
def items(run: str | None, reviewer: str | None, tasks: list[str] | None, as_json: bool) -> None:
    """List the ungraded sample, blinded, for your own grading tool. It draws one if need be.

    Example: overread review items r-0003 --json
    """
    found = submissions.items(unlock_vault(Folders.from_environment()), run, reviewer, tasks or ())
    if as_json:
        return emit({"items": found})
    for each in found:
        print_line(f"---- Reply {each.id}: {each.task} ----")
        parts = {"Question": each.question, "Reference": each.reference, "Reply": each.reply}
        if each.task == LABEL:
            parts = {"Finding": each.reference, "Report": each.reply}
        _show_texts((heading, text) for heading, text in parts.items() if text)
        _show_texts(("Deciding sentence", each.reply[start:end]) for start, end in each.marks)
        paragraph(f"{each.ask} Answers: {', '.join(each.answers)}.\n")
    print_line(f"{len(found)} replies are left to grade.")


@review.command()
@click.argument("file", type=FILE)
@click.option("--run", help="Refuse any reply that is not in this run's sample.")
@_reviewer_option
@user_option
@json_option
def submit(file: Path, run: str | None, reviewer: str | None, as_json: bool) -> None:
    """Store grades from a JSON object that maps item ids to answers. It stores all or none.

    Example: overread review submit grades.json --run r-0003
    """
    vault = unlock_vault(Folders.from_environment())
    found = submissions.submit(vault, file, run, reviewer)
    if as_json:
        return emit(found)
    print_line(f"{found.reviewer} graded {found.graded} replies; {found.new} grades are new.")
    _show_judged_criteria(vault, found.run)


@review.command()
@_run_argument
@_tasks_option
@user_option
def grade(run: str | None, tasks: list[str] | None) -> None:
    """Grade the sample here, without images. Each answer is stored at once: stop when you like.

    Example: overread review grade --user dr-rao
    """
    vault = unlock_vault(Folders.from_environment())
    vault.require("review.grade")
    sampling.ensure_drawn(vault, run, tasks or ())
    left = len(sampling.waiting(vault, run, tasks=tasks or ()))
    done: list[ReviewItem] = []
    item = grading.next_item(vault, run, tasks or ())
    while item:
        print_line(f"\n---- Reply {len(done) + 1} of {left} ----")
        _show_texts(() if item.sides else item.shown)
        _show_texts(("Deciding sentence", text) for text, is_marked in item.passages if is_marked)
        ask = ask_for_marks if item.sides else _ask_for_grade
        if (answer := ask(item, may_go_back=bool(done))) is None:
            item = done.pop()
        elif answer:
            grading.grade(vault, item.id, answer)
            done.append(item)
            item = grading.next_item(vault, run, tasks or ())
        else:
            break
    print_line(
        f"\n{len(done)} graded, {len(sampling.waiting(vault, run, tasks=tasks or ()))} left."
    )
    print_line("`overread results` shows the figures as the grades correct them.")


def _ask_for_grade(item: ReviewItem, *, may_go_back: bool) -> str | None:
    """Ask for a grade. Return the answer, or None to go back, or an empty string to stop."""
    keys = {"?" if n == len(item.answers) else str(n): a for n, a in enumerate(item.answers, 1)}
    paragraph(f"\n{item.ask}", "bold")
    for key, answer in keys.items():
        print_line(f"  {key:>2}  {' '.join(item.answers[answer].split())}")
    typed: dict[str, str | None] = {"y": "yes", "n": "no"} if "yes" in item.answers else {}
    typed |= {**{a.lower(): a for a in item.answers}, **keys, "q": ""}
    if may_go_back:
        typed["<"] = None
    while True:
        click.echo(f"Answer ({'< goes back, ' if may_go_back else ''}q stops): ", nl=False)
        if (line := (sys.stdin.readline() or "q").strip().lower()) in typed:
            return typed[line]


@review.command()
@_run_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new HTML file.")
@_reviewer_option
@_tasks_option
@user_option
@json_option
def export(
    run: str | None, out: Path, reviewer: str | None, tasks: list[str] | None, as_json: bool
) -> None:
    """Write the sample, with its images, as one encrypted page for any browser.

    Example: overread review export r-0003 --for dr-rao --out review.html
    """
    vault = unlock_vault(Folders.from_environment())
    with show_progress() as progress:
        made = offline.export(vault, run, out, reviewer, tasks or (), progress)
    if as_json:
        return emit(made)
    replies = f"{made.replies}, for {made.reviewer}"
    fields([("Page", out), ("Replies", replies), ("Passphrase", made.passphrase)])
    print_line(
        "\nThe passphrase is shown only now. Hand it over apart from the page, which holds images."
    )
    print_line("The page saves a grades file, for `overread review import`.")
    if made.left_out:
        print_notice(
            f"{made.left_out} more did not fit: a page takes {offline.MOST_REPLIES} replies and "
            f"{offline.MOST_MEGABYTES} MB of images. Export again once these have been imported."
        )


@review.command(name="import")
@click.argument("file", type=FILE)
@user_option
@json_option
def import_(file: Path, as_json: bool) -> None:
    """Store the grades that a review page saved.

    Example: overread review import grades-5be1c07a9d3f4e21-100-of-100.json
    """
    vault = unlock_vault(Folders.from_environment())
    found = import_grades(vault, file)
    if as_json:
        return emit(found)
    print_line(f"{found.reviewer} graded {found.graded} replies; {found.new} grades are new.")
    for note in import_notes(found):
        paragraph(note, "bold")
    _show_agreement(grading.agreement(vault, found.run))
    _show_judged_criteria(vault, found.run)


@review.command()
@_run_argument
@user_option
@json_option
def agreement(run: str | None, as_json: bool) -> None:
    """Show how far the run's judge agrees with this site's reviewers, and they with each other.

    Example: overread review agreement r-0003
    """
    found = grading.agreement(unlock_vault(Folders.from_environment()), run)
    if as_json:
        emit({"tasks": found})
    else:
        _show_agreement(found)


@review.command()
@_run_argument
@_reviewer_option
@user_option
@json_option
def disagreements(run: str | None, reviewer: str | None, as_json: bool) -> None:
    """Show where the judge and a reviewer differ. That reviewer's grades so far become final.

    Example: overread review disagreements --for dr-rao
    """
    found = overrides.disagreements(unlock_vault(Folders.from_environment()), run, reviewer)
    if as_json:
        return emit({"disagreements": found})
    for each in found:
        print_line(f"---- Reply {each.id}: {each.task}, in {each.cases} of the run's cases ----")
        _show_texts(each.shown)
        paragraph(each.ask)
        print_line(f"Judge: {each.judge}. Reviewer: {each.reviewer}.\n")
    print_line(f"The judge differs on {len(found)} of the graded replies.")


@review.command()
@click.argument("replies", nargs=-1, type=click.IntRange(1, 2**62))
@click.option("--to", "answer", help="The verdict to use in place of the judge's.")
@click.option(
    "--reason", help="The reason, which is stored with your name and the judge's own verdict."
)
@click.option("--run", help="Default: the latest.")
@user_option
@json_option
def override(
    replies: tuple[int, ...], answer: str | None, reason: str | None, run: str | None, as_json: bool
) -> None:
    """Override the judge's verdict on these replies. With none, list the overrides.

    Example: overread review override 412 --to no --reason "It reports a negative finding"
    """
    if len({bool(replies), answer is not None, reason is not None}) > 1:
        raise OverreadError(
            "An override takes replies, --to and --reason, all three.",
            remedy="`overread review disagreements` gives the replies' numbers.",
        )
    vault = unlock_vault(Folders.from_environment())
    made = (
        overrides.override_all(vault, run, replies, answer or "", reason or "")
        if replies
        else overrides.history(vault, run)
    )
    if as_json:
        return emit({"overrides": made})
    keys = ("exchange", "original", "answer", "author", "time", "reason")
    headings = ("Reply", "Judge", "Override", "By", "Time", "Reason")
    table(headings, ([getattr(each, key) for key in keys] for each in made), left=6)
    print_line("\nAn override changes no figure until `overread review apply` makes a run with it.")


review.add_command(review_cases.accession)
review.add_command(review_cases.correct)


@review.command()
@_run_argument
@user_option
@json_option
def apply(run: str | None, as_json: bool) -> None:
    """Score a run's replies again as a new run, with the overrides and the corrected labels.

    Example: overread review apply r-0003
    """
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    with printing_events() as listener:
        results = overrides.apply(folders, vault, run, listener)
    if as_json:
        emit(results.as_record())
    else:
        show_results(results)


def _show_texts(shown: Iterable[tuple[str, str]]) -> None:
    """Print texts with a bar before each line, so that no reply can pass for our own output."""
    for heading, text in shown:
        print_line(heading)
        for line in text.splitlines() or [""]:
            for part in wrap(line, 76) or [""]:
                print_line(f"  | {part}")


def _show_sample(sample: Iterable[SampleStatus]) -> None:
    rows = ([getattr(each, key) for key in ("task", "replies", "drawn", "left")] for each in sample)
    table(("Task", "Different replies", "Drawn", "Left for you"), rows)
    print_line("\nGrade them with `overread review grade`, or `overread review export --out FILE`.")


def _show_agreement(tasks: Mapping[str, TaskAgreement]) -> None:
    if not tasks:
        print_line("Nobody has graded this judge's verdicts yet, so its figures are unchecked.")
    for task, found in tasks.items():
        paragraph(f"\n{task}: {'CHECKED' if found.checked else 'UNCHECKED'}", "bold")
        paragraph(found.summary)
        fields((f"  {name}", figure) for name, figure in agreement_lines(found))


def _show_judged_criteria(vault: Vault, run: str | None) -> None:
    results = view_results(vault, run)
    own = [
        each
        for each in results.decisions
        if each.figure and (each.figure.judged or each.figure.checked or each.unchecked)
    ]
    if own:
        read = " or on reports" if results.labels.report else ""
        print_line(f"\nThe criteria of run {results.run.id} that rest on prose{read}:")
        show_decisions(own)
    if any(each.grades_needed for each in own):
        print_line("\n`overread review draw --needed` draws the grades that they need.")
