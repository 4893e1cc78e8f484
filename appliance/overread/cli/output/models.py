"""A converted model as text."""

from overread.cli.output import fields
from overread.core.provenance import ParityPass
from overread_models.artifact import Artifact


def show_converted(made: Artifact) -> None:
    parity, recipe = made.parity, made.recipe
    if isinstance(parity, ParityPass):
        outcome = (
            f"pass on {parity.runtime}: in {parity.requests} requests, "
            f"{parity.changed_answers} answers changed and log-probabilities moved by up to "
            f"{parity.max_log_probability_shift:.1e}"
        )
    else:
        outcome = f"PENDING: {parity.reason}. It is checked on a GPU, before the first audit."
    about = f"{made.folder.name} ({recipe.family}, {made.runtime}, {recipe.precision})"
    fields([("Model", about), ("Folder", made.folder), ("Parity", outcome)])
