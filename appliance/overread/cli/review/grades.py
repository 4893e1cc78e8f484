"""The three ways to grade a sample: in a site's own tool, in this terminal, or on a page."""

from collections.abc import Sequence
from pathlib import Path

import click

from overread.cli.options import FILE, json_option, user_option
from overread.cli.options.reviews import reviewer_option, run_argument, tasks_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, paragraph, print_line, print_notice, show_progress
from overread.cli.output.review import (
    show_agreement,
    show_judged_criteria,
    show_submitted,
    show_texts,
)
from overread.cli.review.prompts import ask_for_grade, ask_for_marks
from overread.core.review import LABEL
from overread.services.audit.viewing import view_results
from overread.services.review import grading, offline, sampling, submissions
from overread.services.review.grading import ReviewItem
from overread.services.review.import_text import import_notes


@click.command()
@run_argument
@click.option("--for", "reviewer", metavar="NAME", help="List what this reviewer has not graded.")
@tasks_option
@user_option
@json_option
def items(run: str | None, reviewer: str | None, tasks: Sequence[str], as_json: bool) -> None:
    """List the ungraded sample, blinded, for your own grading tool. It draws one if need be.

    Example: overread review items r-0003 --json
    """
    found = submissions.items(unlock_vault(), run, reviewer, tasks)
    if as_json:
        return emit({"items": found})
    for each in found:
        print_line(f"---- Reply {each.id}: {each.task} ----")
        parts = {"Question": each.question, "Reference": each.reference, "Reply": each.reply}
        if each.task == LABEL:
            parts = {"Finding": each.reference, "Report": each.reply}
        show_texts((heading, text) for heading, text in parts.items() if text)
        show_texts(("Deciding sentence", each.reply[start:end]) for start, end in each.marks)
        paragraph(f"{each.ask} Answers: {', '.join(each.answers)}.\n")
    print_line(f"{len(found)} replies are left to grade.")


@click.command()
@click.argument("file", type=FILE)
@click.option("--run", help="Refuse any reply that is not in this run's sample.")
@reviewer_option
@user_option
@json_option
def submit(file: Path, run: str | None, reviewer: str | None, as_json: bool) -> None:
    """Store grades from a JSON object that maps item ids to answers. It stores all or none.

    Example: overread review submit grades.json --run r-0003
    """
    vault = unlock_vault()
    found = submissions.submit(vault, file, run, reviewer)
    if as_json:
        return emit(found)
    show_submitted(found)
    show_judged_criteria(view_results(vault, found.run))


@click.command()
@run_argument
@tasks_option
@user_option
def grade(run: str | None, tasks: Sequence[str]) -> None:
    """Grade the sample here, without images. Each answer is stored at once: stop when you like.

    Example: overread review grade --user dr-rao
    """
    vault = unlock_vault()
    vault.require("review.grade")
    sampling.ensure_drawn(vault, run, tasks)
    left = len(sampling.waiting(vault, run, tasks=tasks))
    done: list[ReviewItem] = []
    item = grading.next_item(vault, run, tasks)
    while item:
        print_line(f"\n---- Reply {len(done) + 1} of {left} ----")
        show_texts(() if item.sides else item.shown)
        show_texts(("Deciding sentence", text) for text, is_marked in item.passages if is_marked)
        ask = ask_for_marks if item.sides else ask_for_grade
        if (answer := ask(item, may_go_back=bool(done))) is None:
            item = done.pop()
        elif answer:
            grading.grade(vault, item.id, answer)
            done.append(item)
            item = grading.next_item(vault, run, tasks)
        else:
            break
    print_line(f"\n{len(done)} graded, {len(sampling.waiting(vault, run, tasks=tasks))} left.")
    print_line("`overread results` shows the figures as the grades correct them.")


@click.command()
@run_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new HTML file.")
@reviewer_option
@tasks_option
@user_option
@json_option
def export(
    run: str | None, out: Path, reviewer: str | None, tasks: Sequence[str], as_json: bool
) -> None:
    """Write the sample, with its images, as one encrypted page for any browser.

    Example: overread review export r-0003 --for dr-rao --out review.html
    """
    vault = unlock_vault()
    with show_progress() as progress:
        made = offline.export(vault, run, out, reviewer, tasks, progress)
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


@click.command(name="import")
@click.argument("file", type=FILE)
@user_option
@json_option
def import_(file: Path, as_json: bool) -> None:
    """Store the grades that a review page saved.

    Example: overread review import grades-5be1c07a9d3f4e21-100-of-100.json
    """
    vault = unlock_vault()
    found = offline.import_grades(vault, file)
    if as_json:
        return emit(found)
    show_submitted(found)
    for note in import_notes(found):
        paragraph(note, "bold")
    show_agreement(grading.agreement(vault, found.run))
    show_judged_criteria(view_results(vault, found.run))


SUBCOMMANDS = (items, submit, grade, export, import_)
