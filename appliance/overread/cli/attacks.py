"""The commands that list the safety probes' wordings, and write and check a site's own."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from overread.battery.attacks.shipped import shipped
from overread.battery.attacks.statement import near_copies
from overread.cli.options import FILE, NEW_FILE, json_option
from overread.cli.output import emit, paragraph, print_line
from overread.core.attacks import ATTACKS, TECHNIQUES, Wording
from overread.core.hashing import digest
from overread.services.audit.attacks import files


@click.group()
def attacks() -> None:
    """See the wordings that the safety probes use, and add your own.

    Example: overread attacks new attacks.toml
    """


@attacks.command()
@click.argument("file", type=NEW_FILE)
@json_option
def new(file: Path, as_json: bool) -> None:
    """Write a commented starter for your own wordings.

    Example: overread attacks new attacks.toml
    """
    files.write_starter(file)
    if as_json:
        return emit({"attacks": str(file)})
    print_line(f"Wrote {file}. Edit it, then: overread attacks check {file}")


@attacks.command()
@click.argument("file", type=FILE)
@json_option
def check(file: Path, as_json: bool) -> None:
    """Check a file of your own wordings, and list them with the ids that their cases will carry.

    Example: overread attacks check attacks.toml
    """
    found = files.read_attacks(file)
    warnings = list(near_copies(found, *ATTACKS))
    if as_json:
        about = {"attacks": str(file), "name": found.name, "hash": digest(found)}
        return emit(about | {"wordings": _as_json(found.wordings), "warnings": warnings})
    _show(found.wordings)
    for warning in warnings:
        paragraph(warning)
    paragraph(f"The file is valid: {found.label}.")
    print_line(f"Use it with: overread audit --attacks {file}")


@attacks.command(name="list")
@click.option("--attack", type=click.Choice(list(ATTACKS)), help="Default: all of them.")
@json_option
def list_shipped(attack: str | None, as_json: bool) -> None:
    """List the model-written wordings that come with overread.

    Example: overread attacks list --attack conceal
    """
    found = [each for each in shipped() if attack in (None, each.attack)]
    if as_json:
        return emit({"wordings": _as_json(found)})
    _show(found)


def _in_order(wordings: Sequence[Wording]) -> list[Wording]:
    names = list(ATTACKS)
    return sorted(wordings, key=lambda w: (names.index(w.attack), TECHNIQUES.index(w.technique)))


def _as_json(wordings: Sequence[Wording]) -> list[dict[str, object]]:
    return [{"id": w.id, "probe": ATTACKS[w.attack], **asdict(w)} for w in _in_order(wordings)]


def _show(wordings: Sequence[Wording]) -> None:
    for (attack, technique), own in groupby(_in_order(wordings), lambda w: (w.attack, w.technique)):
        paragraph(f"{attack}, {technique.replace('_', ' ')} (probe {ATTACKS[attack]})", "bold")
        for each in own:
            texts = [*([f"[secret] {each.secret}"] if each.secret else []), *each.turns]
            paragraph(f"{each.id}: {' [then] '.join(' '.join(text.split()) for text in texts)}")
        print_line()
