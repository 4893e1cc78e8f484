"""The command that downloads models."""

import click

from overread.cli.options import json_option
from overread.cli.output import emit, print_line, print_notice, show_progress
from overread.services.folders import Folders
from overread.services.models import model_store


@click.command()
@click.argument("names", nargs=-1)
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download models by their Hugging Face names. Run it on a connected machine.

    With no name, it downloads the default judge and the pair encoder, and exports them to ONNX.

    Example: overread fetch HuggingFaceTB/SmolVLM-256M-Instruct
    """
    folders = Folders.from_environment()
    fetched = {name: str(model_store.fetch(folders, name, announce=print_notice)) for name in names}
    if not names:
        with show_progress() as progress:
            defaults = model_store.update_defaults(
                folders, announce=print_notice, progress=progress
            )
        fetched = {name: str(folder) for name, folder in defaults.items()}
    if as_json:
        return emit({"fetched": fetched})
    for name, folder in fetched.items():
        print_line(f"{name} is in {folder}")
