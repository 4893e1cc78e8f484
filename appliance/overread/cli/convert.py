"""The command that converts a model."""

import click

from overread.cli.options import json_option, weights_options
from overread.cli.output import emit, print_notice, show_progress
from overread.cli.output.models import show_converted
from overread.services.folders import Folders
from overread.services.models.model_store import convert_model, find_weights


@click.command()
@click.argument("source")
@click.option("--name", required=True, help="What to call the converted model.")
@click.option(
    "--runtime", type=click.Choice(["onnx", "tensorrt"]), default="onnx", show_default=True
)
@weights_options
@json_option
def convert(
    source: str,
    name: str,
    runtime: str,
    adapter: str | None,
    precision: str | None,
    max_pixels: int | None,
    as_json: bool,
) -> None:
    """Convert a weights folder or a fetched model, and check that it answers as before.

    Example: overread convert google/medgemma-4b-it --name medgemma --runtime tensorrt
    """
    folders = Folders.from_environment()
    weights = find_weights(folders, source, adapter, max_pixels)
    with show_progress() as progress:
        made = convert_model(
            folders, weights, name, runtime=runtime, precision=precision, progress=progress
        )
    if most := made.runtime_config.pixel_limit:
        print_notice(
            f"Images of over {most} pixels will fail. To shrink them, convert with --max-pixels."
        )
    if as_json:
        return emit(
            {
                "name": name,
                "folder": str(made.folder),
                "runtime": runtime,
                "precision": made.runtime_config.precision,
                "artifact": made.digest,
                "parity": made.parity,
            }
        )
    show_converted(made)
