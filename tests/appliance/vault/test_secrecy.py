"""Nothing of a patient lies in the clear."""

import csv
import json
import tempfile

import pytest

from overread.services.admin import audit_log, maintenance
from overread.services.cohorts.ingest import ingest
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.services.review import offline
from support import DATA, Scripted, run_audit

PITFALLS = json.loads((DATA / "dicom-cases/expected.json").read_text())["files"]
IDENTIFIERS = [name for entry in PITFALLS for name in entry.get("must_not_leak", ())]
REPLY, FINDING = "The name on this film is Wendeline Okapi.", "zebroid"


def found_in(folders, secrets):
    needles = [s.lower() for s in secrets if isinstance(s, bytes)]
    for text in (s.lower() for s in secrets if isinstance(s, str)):
        needles += [text.encode(), text.encode("utf-16-le")]
    paths = [path for folder in folders for path in folder.rglob("*")]
    haystacks = [(p, bytes(p) + (p.read_bytes() if p.is_file() else b"")) for p in paths]
    return {(p.name, n) for p, content in haystacks for n in needles if n in content.lower()}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.slow
def test_nothing_planted_is_on_disk_during_or_after_a_run(folders, vault, temporary, tmp_path):
    with (sheet := tmp_path / "labels.csv").open("w") as stream:
        csv.writer(stream).writerows([["Accession", "Name", FINDING], ["ACC6630291", "Okapi", 1]])
    secrets = [*IDENTIFIERS, "Okapi", FINDING, "yes or no", b"IHDR\0\0"]
    searches = []

    def search(*_):
        searches.append(found_in([folders.home, temporary], secrets))
        return REPLY

    export = [
        DATA / "dicom-cases/files" / n for n in ("identifiers_everywhere", "burned_in_declared")
    ]
    ingest(folders, vault, "chest", export, labels=sheet, progress=search)
    secrets.append(
        vault.cohorts.image(vault.cohorts.load("chest").cases[0].image).tobytes()[6000:6064]
    )
    during_ingest = len(searches)
    run_audit(vault, Scripted(search))
    run_audit(vault, Scripted(search, "second"))  # now with the first run's replies stored
    signatures.write(vault, None, tmp_path / "out", Signing("reviewed"))
    offline.export(vault, None, temporary / "review.html", progress=search)
    maintenance.back_up(vault, temporary / "backup")
    audit_log.export(vault, temporary / "log.jsonl")
    maintenance.rotate(vault)
    rows = {name: list(vault.database.rows(f"SELECT * FROM {name}")) for name in tables(vault)}
    assert "ACC6630291" in str(rows.pop("accession_numbers"))
    inside = list(rows.values())
    vault.close()
    search()

    assert 0 < during_ingest < len(searches) - 1
    assert not any(searches)
    assert not found_in([tmp_path / "out"], [*IDENTIFIERS, "Okapi"])
    assert REPLY in str(inside)
    assert [name for name in IDENTIFIERS if name.lower() in str(inside).lower()] == []
    assert found_in(export, secrets), "the search must be able to find something"


def tables(vault):
    rows = vault.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [row["name"] for row in rows]
