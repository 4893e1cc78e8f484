"""Commands that bring a model in, and say what this machine can run."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from overread.cli.options import json_option, weights_options
from overread.cli.output import emit, fields, say, tell, watching
from overread.site.folders import Folders

if TYPE_CHECKING:
    from overread_models.artifact import Artifact


@click.command()
@click.argument("names", nargs=-1)
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download models by their Hugging Face names. Run it on a connected machine.

    With no name, it downloads the default judge and the pair encoder, and exports them to ONNX.

    Example: overread fetch HuggingFaceTB/SmolVLM-256M-Instruct
    """
    from overread.site.models import stock

    folders = Folders.from_environment()
    fetched = {name: str(stock.fetch(folders, name, announce=tell)) for name in names}
    if not names:
        with watching() as progress:
            defaults = stock.fetch_defaults(folders, announce=tell, progress=progress)
        fetched = {name: str(folder) for name, folder in defaults.items()}
    if as_json:
        return emit({"fetched": fetched})
    for name, folder in fetched.items():
        say(f"{name} is in {folder}")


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
    from overread.site.models.stock import convert_model, find_weights

    folders = Folders.from_environment()
    weights = find_weights(folders, source, adapter, max_pixels)
    with watching() as progress:
        made = convert_model(
            folders, weights, name, runtime=runtime, precision=precision, progress=progress
        )
    if most := made.recipe.pixel_limit:
        tell(f"Images of over {most} pixels will fail. To shrink them, convert with --max-pixels.")
    if as_json:
        return emit(
            {
                "name": name,
                "folder": str(made.folder),
                "runtime": runtime,
                "precision": made.recipe.precision,
                "artifact": made.digest,
                "parity": made.parity,
            }
        )
    show_converted(made)


def show_converted(made: "Artifact") -> None:
    parity, recipe = made.parity, made.recipe
    if parity["result"] == "pass":
        outcome = (
            f"pass on {parity['runtime']}: in {parity['requests']} requests, "
            f"{parity['changed_answers']} answers changed and log-probabilities moved by up to "
            f"{parity['max_log_probability_shift']:.1e}"
        )
    else:
        outcome = f"PENDING: {parity['reason']}. It is checked on a GPU, before the first audit."
    about = f"{made.folder.name} ({recipe.family}, {made.runtime}, {recipe.precision})"
    fields([("Model", about), ("Folder", made.folder), ("Parity", outcome)])


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the GPU, runtimes, disks and models, and say which models fit. Needs no passphrase.

    Example: overread doctor
    """
    from overread.site.doctor import examine

    checks = examine(Folders.from_environment())
    if as_json:
        ok = all(check.status != "problem" for check in checks)
        return emit({"ok": ok, "checks": list(map(asdict, checks))})
    width = max(len(check.topic) for check in checks)
    for check in checks:
        say(f"{check.status.upper():8} {check.topic:{width}}  {check.detail}")
        if check.remedy:
            say(f"{'':{width + 10}} {check.remedy}")
    say("\nGPU memory needs are calculated from the weights' size, not measured.")


COMMANDS = (fetch, convert, doctor)
