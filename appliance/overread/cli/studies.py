"""Commands that take in a site's studies."""

from pathlib import Path

import click

from overread.cli.options import FILE, json_option, unlocked, user_option
from overread.cli.output import emit, say, tell, watching
from overread.site.folders import Folders


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--cohort", required=True, help="The cohort to add to; it is made if it is new.")
@click.option("--labels", type=FILE, help="A CSV or XLSX sheet: a key column, and one a finding.")
@click.option("--wording", type=FILE, help="Your own questions; see `overread wording`.")
@user_option
@json_option
def ingest(
    paths: tuple[Path, ...], cohort: str, labels: Path | None, wording: Path | None, as_json: bool
) -> None:
    """Take DICOM files and their labels into the vault.

    Example: overread ingest export/ --labels labels.xlsx --cohort chest
    """
    from overread.cli import show
    from overread.site import ingest as use_case

    if wording and not labels:
        raise click.UsageError("--wording words the findings of a sheet: give --labels too.")
    folders = Folders.from_environment()
    vault = unlocked(folders)
    with watching() as progress:
        summary = use_case.ingest(
            folders, vault, cohort, paths, labels=labels, wording=wording, progress=progress
        )
    if as_json:
        return emit(summary)
    show.ingested(summary)


@click.command()
@click.argument("file", type=FILE)
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--frame", type=click.IntRange(min=1), default=1, help="Counted from 1.")
@click.option("--show-held", is_flag=True, help="Render it even if it may show identifiers.")
@json_option
def preview(file: Path, out: Path, frame: int, show_held: bool, as_json: bool) -> None:
    """Write an image as a model would be shown it, at full size. The PNG is not encrypted.

    Example: overread preview export/IM0001 --out look.png
    """
    from overread.site import preview as use_case

    picture = use_case.preview(file, out, frame=frame, show_held=show_held)
    width, height = picture.image.size
    if picture.window_ignored:
        tell("The file's window is unusable, so the image is shown over its full range.")
    if as_json:
        return emit({"out": str(out), "width": width, "height": height})
    say(f"Wrote {out}, {width} x {height}. It is not encrypted: delete it when you have looked.")


@click.command()
def wording() -> None:
    """Print the built-in questions, to read or to edit for `ingest --wording`.

    Example: overread wording > wording.toml
    """
    from overread.studies.wording import built_in_text

    click.echo(built_in_text(), nl=False)


COMMANDS = (ingest, preview, wording)
