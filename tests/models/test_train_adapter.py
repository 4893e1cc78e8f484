"""The script that trains adapters, on a tiny random checkpoint."""

import csv
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from manual_pages import ROOT, Page
from overread.battery.answers.closed import closed_question
from overread.core.messages import Continuations
from overread.core.plan import Plan
from overread.ingest import scan
from overread.ingest.synthetic import FINDINGS
from overread_models.convert import convert
from overread_models.export.checkpoint import load_checkpoint
from overread_models.loading import from_artifact
from overread_models.weights import Weights
from train_adapter import main, parser
from training_examples import Examples
from training_films import read_films
from training_loop import answer, auroc


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def train(tiny_artifact, tiny_weights, studies, tmp_path, monkeypatch):
    (models := tmp_path / "models").mkdir()
    (models / "tiny").symlink_to(tiny_artifact.folder)
    monkeypatch.setenv("OVERREAD_MODELS", str(models))
    fixed = ["--model", "tiny", "--weights", tiny_weights, "--cache", tmp_path / "cache"]
    fixed += ["--layers", 1, "--epochs", 2, "--rate", 0.02]
    return lambda out, *more: run("train", studies, "--out", tmp_path / out, *fixed, *more)


def test_a_split_keeps_patients_apart_and_follows_its_seed(studies, tmp_path):
    def halves(name, seed):
        assert run("split", studies, "--out", tmp_path / name, "--seed", seed) == 0
        films = [read_films(tmp_path / name / half) for half in ("train", "test")]
        return [{(film.patient, *film.row.values()) for film in half} for half in films]

    first, second = halves("a", 0)
    patients = [{patient for patient, *_ in half} for half in (first, second)]
    assert list(map(len, patients)) == [6, 6]
    assert patients[0].isdisjoint(patients[1])
    assert first | second == {(film.patient, *film.row.values()) for film in read_films(studies)}
    assert halves("b", 0) == [first, second] != halves("c", 1)


def test_a_marker_follows_the_label_or_nothing_and_changes_only_a_corner(tmp_path):
    pixels, counts = {}, {}
    for marker in ("label", "unrelated"):
        assert run("draw", "--out", tmp_path / marker, "--studies", 16, "--marker", marker) == 0
        images = (scan.load(f.path, show_held=True)[1].image for f in read_films(tmp_path / marker))
        pixels[marker] = np.stack(list(images))
        rows = list(csv.DictReader((tmp_path / marker / "markers.csv").read_text().splitlines()))
        assert [row["Marker"] == "on" for row in rows] == list(pixels[marker][:, 30, -30] == 255)
        counts[marker] = Counter((row["pneumothorax"], row["Marker"]) for row in rows)
    assert counts["label"] == {("0", "off"): 8, ("1", "on"): 8}
    assert list(counts["unrelated"].values()) == [4, 4, 4, 4]
    _, down, across = np.nonzero(pixels["label"] != pixels["unrelated"])
    assert (down.max(), across.min()) == (50, 461)


def test_a_seed_gives_one_adapter_with_or_without_the_cache(train, tmp_path):
    assert [train("cold"), train("warm"), train("other", "--seed", 1)] == [0, 0, 0]
    cold, warm, other = (
        (tmp_path / name / "adapter_model.safetensors").read_bytes()
        for name in ("cold", "warm", "other")
    )
    assert cold == warm != other


def test_the_converted_adapter_answers_an_audit_as_it_did_in_training(
    train, tiny_artifact, tiny_weights, studies, vault, chest, tmp_path
):
    assert train("lora") == 0
    weights = Weights(tiny_weights, tmp_path / "lora")
    converted = from_artifact(convert(weights, tmp_path / "tuned")).load()
    base, tuned = (load_checkpoint(w, "fp32").model for w in (Weights(tiny_weights), weights))
    examples = Examples(tiny_artifact, base.model.text_model, 1, tmp_path / "cache")
    asked, requests = [], []
    for film, finding in zip(read_films(studies), FINDINGS, strict=False):  # one is MONOCHROME1
        example = examples.of(film, FINDINGS, 3)
        asked.append((example, example.questions[finding][1:]))
        image = scan.load(film.path, show_held=True)[1].view()
        [item] = (i for i in chest.items if (i.image, i.finding) == (image, finding))
        reworded = (replace(item, question=text) for text in item.paraphrases[:2])
        requests += [closed_question(i, Plan(), Continuations(("Yes", "No"))) for i in reworded]
    images = {request.image: vault.cohorts.image(request.image) for request in requests}
    margins = [r.scores[0] - r.scores[1] for r in converted.answer(requests, images)]
    with torch.no_grad():
        (before, _), (after, trained_margins) = answer(base, 1, asked), answer(tuned, 1, asked)
    assert margins == pytest.approx(trained_margins.tolist(), abs=1e-3)
    assert after.mean() < before.mean() - 1


def test_bad_input_is_refused_before_any_work(train, published, tmp_path, capsys):
    for flags, cause in (
        (["--findings", "mass"], "does not label every film for mass"),
        (["--model", "absent"], "not a converted model"),
        (["--weights", published("llava")], "not converted from these weights"),
        (["--out", tmp_path], "exists already"),
    ):
        assert train("lora", *flags) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "cache").exists()


def test_auroc_counts_a_tie_as_half():
    # Of the four pairs, the positive wins three and ties one.
    assert auroc(torch.tensor([3.0, 2, 2, 1]), torch.tensor([True, True, False, False])) == 0.875


def test_the_manuals_commands_parse():
    page = Page(ROOT / "docs" / "papers.md")
    lines = [line.split()[2:] for line in page.commands if "train_adapter.py" in line]
    assert {parser().parse_args(line).command.__name__ for line in lines} == {
        "split",
        "draw",
        "train",
    }
