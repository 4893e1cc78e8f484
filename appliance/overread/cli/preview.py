"""This command renders one image."""

from pathlib import Path

import click

from overread.cli.options import FILE, NEW_FILE, json_option
from overread.cli.output import emit, print_notice, wrote_png
from overread.services.cohorts import preview as use_case


@click.command()
@click.argument("file", type=FILE)
@click.option("--out", required=True, type=NEW_FILE)
@click.option("--frame", type=click.IntRange(min=1), default=1, help="Counted from 1.")
@click.option(
    "--show-held", is_flag=True, help="Render it even if it is held, marked up or rejected."
)
@json_option
def preview(file: Path, out: Path, frame: int, show_held: bool, as_json: bool) -> None:
    """Write an image as a model would be shown it, at full size. The PNG is not encrypted.

    Example: overread preview export/IM0001 --out look.png
    """
    picture = use_case.preview(file, out, frame=frame, show_held=show_held)
    width, height = picture.image.size
    if picture.window_ignored:
        print_notice("The file's window is unusable, so the image is shown over its full range.")
    for note in picture.notes:
        print_notice(use_case.NOTES[note])
    if as_json:
        return emit({"out": str(out), "width": width, "height": height})
    wrote_png(out, picture.image.size)
