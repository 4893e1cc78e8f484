"""The commands that write a profile, and show what a case would send under one."""

from pathlib import Path

import click

from overread.cli.options import NEW_FILE, json_option, user_option
from overread.cli.options.cohorts import cohort_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, paragraph, print_line
from overread.core.plan import Plan
from overread.services.audit.profiles import files
from overread.services.audit.profiles.preview import preview
from overread.services.audit.profiles.preview_text import lines_of


@click.group()
def profile() -> None:
    """Say how a model is deployed: its prompts, and what it is shown of each study.

    Example: overread profile new profile.toml
    """


@profile.command()
@click.argument("file", type=NEW_FILE)
@click.option("--like", metavar="NAME", help="Start from a profile that comes with overread.")
@json_option
def new(file: Path, like: str | None, as_json: bool) -> None:
    """Write a commented starter profile.

    Example: overread profile new profile.toml --like medgemma-1.5-chest
    """
    files.write_starter(file, like)
    if as_json:
        return emit({"profile": str(file)})
    print_line(f"Wrote {file}. Edit it, then: overread profile show {file} --cohort NAME")


@profile.command(name="list")
@json_option
def list_shipped(as_json: bool) -> None:
    """List the profiles that come with overread. Each is taken by name, in place of a file.

    Example: overread profile list
    """
    found = {name: files.read_profile(str(path)) for name, path in files.shipped().items()}
    if as_json:
        return emit({"profiles": found})
    for name, each in found.items():
        paragraph(name, "bold")
        paragraph(f"{each.name}. {each.source}\n")


@profile.command()
@click.argument("source", metavar="FILE")
@cohort_option
@click.option(
    "--case", metavar="N", help="A case's number or id. Default: one that has all that is asked."
)
@click.option("--finding", metavar="NAME", help="The finding to ask about. Default: the first.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the images, as they are sent, into this new folder. They are not encrypted.",
)
@user_option
@json_option
def show(
    source: str, cohort: str, case: str | None, finding: str | None, out: Path | None, as_json: bool
) -> None:
    """Show exactly what one case would send. No model is asked, and access is logged.

    Example: overread profile show profile.toml --cohort chest
    """
    plan = Plan(profile=files.read_profile(source))
    vault = unlock_vault()
    found = preview(vault, cohort, plan, which=case, finding=finding, out=out)
    if as_json:
        return emit(found)
    for line in lines_of(found):
        print_line(line)
    if out:
        print_line(
            f"\nWrote the images to {out}. They are not encrypted: delete them after viewing."
        )
