"""Prints a converted model's description and parity result."""

from overread.cli.output import fields
from overread.core.provenance import ParityPass
from overread_models.artifact import Artifact


def show_converted(converted: Artifact) -> None:
    parity, config = converted.parity, converted.runtime_config
    if isinstance(parity, ParityPass):
        outcome = (
            f"pass on {parity.runtime}: in {parity.requests} requests, "
            f"{parity.changed_answers} answers changed and log-probabilities moved by up to "
            f"{parity.max_log_probability_shift:.1e}"
        )
    else:
        outcome = f"PENDING: {parity.reason}. It is checked on a GPU, before the first audit."
    about = f"{converted.folder.name} ({config.family}, {converted.runtime}, {config.precision})"
    lines = [("Model", about), ("Folder", converted.folder), ("Parity", outcome)]
    if isinstance(parity, ParityPass) and parity.neighbours:
        lines.append(("Neighbours", str(parity.neighbours)))
    fields(lines)
