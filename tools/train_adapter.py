"""Trains LoRA adapters for SmolVLM on a CPU, for the experiments of docs/papers.md.

It is for public or synthetic films only: its folders and its cache are not encrypted.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from overread.core.cohort import finding_key
from overread.core.errors import ModelError, OverreadError, join_names
from overread.ingest.synthetic import FINDINGS
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models.artifact import Artifact, open_artifact
from overread_models.weights import Weights
from training_films import Marker, by_patient, copy_films, draw_films, read_films

VALIDATION = 0.2
"""The share of the training patients who choose the epoch, and are not trained on."""


def split(given: argparse.Namespace) -> None:
    """Copy half of a folder's patients to OUT/train, and the others to OUT/test."""
    halves = by_patient(read_films(given.films), 0.5, given.seed)
    for name, films in zip(("train", "test"), halves, strict=True):
        copy_films(films, given.films, given.out / name)
        print(f"{name}: {len(films)} films of {len({film.patient for film in films})} patients")


def draw(given: argparse.Namespace) -> None:
    """Draw synthetic films with planted findings."""
    draw_films(given.out, given.studies, given.marker, given.seed)


def train(given: argparse.Namespace) -> None:
    """Train an adapter, and save it for `overread convert --adapter`."""
    films = [film for folder in given.films for film in read_films(folder)]
    findings = list(dict.fromkeys(map(finding_key, given.findings.split(","))))
    parts = by_patient(films, VALIDATION, given.seed)
    for finding in findings:
        if len({film.has(finding) for film in films}) < 2:
            raise OverreadError(f"Every film has one label for {finding}.", remedy="Leave it out.")
    base, weights = _base_model(given.model, given.weights)

    # These import torch, which the other commands do not need.
    from overread_models.export.checkpoint import load_checkpoint
    from training_examples import Examples
    from training_loop import Recipe, fit, linear_probe

    model = load_checkpoint(weights, "fp32").model
    model.set_attn_implementation("sdpa")
    examples = Examples(base, model.model.text_model, given.layers, given.cache)
    training, validation = ([examples.of(f, findings, given.wordings) for f in p] for p in parts)
    print(f"{len(training)} films to train on, and {len(validation)} to validate on.")
    for finding in findings:
        area = linear_probe(training, validation, finding)
        print(f"Linear probe for {finding}: AUROC {area:.2f}")
    print(f"{time.process_time() / 60:.1f} CPU minutes so far.", flush=True)
    if not given.probe_only:
        recipe = Recipe(given.layers, given.rank, given.rate, given.epochs, given.seed)
        fit(model, training, validation, recipe).save_pretrained(given.out)
        print(f"Wrote {given.out}, after {time.process_time() / 60:.1f} CPU minutes in all.")


def _base_model(name: str, source: str | None) -> tuple[Artifact, Weights]:
    """Return a converted SmolVLM, and the weights that it was converted from."""
    folders = Folders.from_environment()
    converted = model_store.list_converted(folders)
    if name not in converted:
        raise ModelError(
            f"{name} is not a converted model.",
            remedy=f"Run `overread convert` first. Models here: {join_names(converted)}.",
        )
    base = open_artifact(converted[name])
    config = base.runtime_config
    if (config.family, config.precision) != ("idefics3", "fp32") or base.source.adapter:
        raise ModelError(
            f"{name} is not a SmolVLM in fp32 with no adapter.", remedy="Convert one, and name it."
        )
    weights = model_store.find_weights(folders, source or base.source.name)
    if weights.provenance().content != base.source.content:
        raise ModelError(
            f"{name} was not converted from these weights.", remedy="Give its own as --weights."
        )
    return base, weights


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=__doc__)
    commands = made.add_subparsers(required=True)
    for command in (split, draw, train):
        own = commands.add_parser(command.__name__, help=command.__doc__)
        own.set_defaults(command=command)
        own.add_argument("--out", type=Path, required=True, help="a new folder")
        own.add_argument("--seed", type=int, default=0)
    add = commands.choices["split"].add_argument
    add("films", type=Path, help="a folder with dicom/ and labels.csv")
    add = commands.choices["draw"].add_argument
    add("--studies", type=positive, default=64, help="a multiple of 16 balances the films")
    add("--marker", choices=get_args(Marker), default="none", help="what a corner marker follows")
    add = commands.choices["train"].add_argument
    add("films", type=Path, nargs="+", help="folders with dicom/ and labels.csv")
    add("--model", required=True, help="the converted base, which sets the preprocessing")
    add("--weights", help="what it was converted from, unless that was fetched")
    add("--findings", default=",".join(FINDINGS))
    add("--wordings", type=positive, default=3, help="how many of each question's to train on")
    add("--layers", type=positive, default=8, help="how many of the decoder's last to adapt")
    add("--rank", type=positive, default=16)
    add("--rate", type=float, default=4e-4, help="the peak learning rate")
    add("--epochs", type=positive, default=10)
    add("--cache", type=Path, default=Path("feature-cache"))
    add("--probe-only", action="store_true", help="fill the cache, fit the linear probe and stop")
    return made


def main(arguments: Sequence[str] | None = None) -> int:
    given = parser().parse_args(arguments)
    try:
        if given.out.exists():
            raise OverreadError(f"{given.out} exists already.", remedy="Give another --out.")
        given.command(given)
    except OverreadError as error:
        print(error.cause, error.remedy, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
