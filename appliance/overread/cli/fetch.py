"""The command that downloads models."""

import click

from overread.cli.options import json_option
from overread.cli.output import emit, say, tell, watching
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
    fetched = {name: str(model_store.fetch(folders, name, announce=tell)) for name in names}
    if not names:
        with watching() as progress:
            defaults = model_store.fetch_defaults(folders, announce=tell, progress=progress)
        fetched = {name: str(folder) for name, folder in defaults.items()}
    if as_json:
        return emit({"fetched": fetched})
    for name, folder in fetched.items():
        say(f"{name} is in {folder}")
