"""Commands that bring a model in."""

from typing import TYPE_CHECKING

import click

from overread.cli.options import json_option
from overread.cli.output import emit, fields, say, tell, watching
from overread.site.folders import Folders

if TYPE_CHECKING:
    from overread_models.artifact import Artifact


@click.command()
@click.argument("names", nargs=-1)
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download models by their Hugging Face names. Run it on a connected machine.

    Example: overread fetch HuggingFaceTB/SmolVLM-256M-Instruct
    """
    from overread.site import models

    folders = Folders.from_environment()
    fetched = {name: str(models.fetch(folders, name, announce=tell)) for name in names}
    if as_json:
        return emit({"fetched": fetched})
    for name, folder in fetched.items():
        say(f"{name} is in {folder}")
    if not names:
        say("The default judge needs no download. Name a model to fetch it.")


@click.command()
@click.argument("source")
@click.option("--name", required=True, help="What to call the converted model.")
@click.option("--runtime", type=click.Choice(["onnx"]), default="onnx", show_default=True)
@click.option("--precision", type=click.Choice(["fp32"]), default="fp32", show_default=True)
@click.option(
    "--max-pixels",
    type=click.IntRange(min=1),
    help="Cap the size of the image that the model sees. Default: the checkpoint's own.",
)
@json_option
def convert(
    source: str, name: str, runtime: str, precision: str, max_pixels: int | None, as_json: bool
) -> None:
    """Convert a weights folder or a fetched model, and check that it answers as before.

    Example: overread convert HuggingFaceTB/SmolVLM-256M-Instruct --name small --max-pixels 262144
    """
    from overread.site.models import convert_model

    with watching() as progress:
        made = convert_model(
            Folders.from_environment(), source, name, max_pixels=max_pixels, progress=progress
        )
    if as_json:
        return emit(
            {
                "name": name,
                "folder": str(made.folder),
                "runtime": runtime,
                "precision": precision,
                "artifact": made.digest,
                "parity": made.parity,
            }
        )
    show_converted(made)


def show_converted(made: "Artifact") -> None:
    parity, recipe = made.parity, made.recipe
    fields(
        [
            ("Model", f"{made.folder.name} ({recipe.family}, {recipe.precision})"),
            ("Folder", made.folder),
            (
                "Parity",
                f"{parity['result']}: {parity['changed_texts']} texts changed in "
                f"{parity['requests']} requests; log-probabilities within "
                f"{parity['max_log_probability_shift']:.1e}",
            ),
        ]
    )


COMMANDS = (fetch, convert)
