"""This module makes the bundle's `licences` folder: each part's own texts, and a list of them."""

from collections.abc import Sequence

from overread.core.errors import OverreadError, join_names
from overread_bundle.weights import BundledModel
from overread_bundle.wheels import Wheel

_HEADING = """\
Licences, as each package and model states its own. Their texts are in the folders here.
A * marks one that comes with no text. A model's card can restrict it further, as can the terms of
the data that it was trained on: read the cards.
"""


def folder(wheels: Sequence[Wheel], models: Sequence[BundledModel]) -> dict[str, bytes]:
    if barred := [wheel.name for wheel in wheels if wheel.is_gpl]:
        raise OverreadError(
            f"These are under the GPL, which overread does not ship: {join_names(barred)}.",
            remedy="Replace the dependency that brings them in.",
        )
    files, rows = {}, [_HEADING]
    for wheel in wheels:
        for name, text in wheel.licence_files.items():
            files[f"licences/packages/{wheel.name}/{name.rpartition('.dist-info/')[2]}"] = text
        rows.append(_row(f"{wheel.name} {wheel.version}", wheel.licence, bool(wheel.licence_files)))
    for model in models:
        for card in model.cards:
            files[f"licences/models/{model.name}/{card.name}"] = card.read_bytes()
        rows.append(_row(model.name, model.source.licence or "not stated", bool(model.cards)))
    return {**files, "licences/README.txt": "\n".join([*rows, ""]).encode()}


def _row(name: str, licence: str, has_text: bool) -> str:
    return f"{name:46} {licence}{'' if has_text else ' *'}"
