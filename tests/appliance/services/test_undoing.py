"""Undoing an ingest that did not finish: the cohort keeps what it had, and so does every other."""

import shutil

import pytest

from faults import unlocked
from overread.core.errors import VaultError
from overread.ingest.picking import RuleChoice
from overread.services.admin.erasing import erase
from overread.services.cohorts import ingest
from overread.vault.errors import DiskFull, disk_full
from support import DATA
from whole_studies import radiographs, scan

WHOLE = RuleChoice(whole_studies=True)


@pytest.fixture
def cut_off(site, monkeypatch):
    """Ingests the export, and meets a full disk once the images are stored."""

    def fail(*_):
        raise disk_full(site.scratch)

    def run():
        with monkeypatch.context() as patch:
            patch.setattr(ingest.AnnotationMatches, "attach", fail)
            with pytest.raises(DiskFull):
                site(rule=WHOLE)

    return run


def rows(vault):
    names = list(vault.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'"))
    tables = {row["name"] for row in names} - {"audit", "secrets"}
    return {name: list(vault.database.rows(f"SELECT * FROM {name}")) for name in tables}


def test_the_vault_is_as_it_was_before_the_ingest(site, vault, cut_off):
    shared = [*radiographs(site.export, "N1", "P"), *scan(site.export, "N2", "Q")]
    site(paths=shared, cohort="other", rule=WHOLE)
    earlier = [*radiographs(site.export, "E1", "P"), *scan(site.export, "E2", "R")]
    site("accession,effusion\nE1,1\nE2,0\n", paths=earlier, rule=WHOLE)
    before = rows(vault)
    radiographs(site.export, "N3", "S")
    scan(site.export, "N4", "T")
    cut_off()
    cut_off()

    planned = erase(vault, cohort="chest", unfinished=True, dry_run=True)
    assert erase(vault, cohort="chest", unfinished=True) == planned
    assert (planned.cohorts, planned.images, planned.unfinished) == ({"chest": 6}, 4, None)
    assert rows(vault) == before
    with pytest.raises(VaultError, match="has finished"):
        erase(vault, cohort="chest", unfinished=True)


def test_a_cohort_whose_earlier_study_was_changed_stays_unfinished(site, vault, cut_off):
    site(paths=radiographs(site.export, "E1", "P")[:1], rule=WHOLE)
    radiographs(site.export, "N1", "Q")
    cut_off()
    gone = erase(vault, cohort="chest", unfinished=True)
    assert (gone.cohorts, gone.unfinished) == ({"chest": 2}, "chest")
    assert vault.cohorts.ingesting("chest")
    site("accession,effusion\nE1,1\n", paths=[])
    assert len(site.cohort.cases) == 1


def test_what_the_receiver_stored_meanwhile_stays(site, vault, cut_off):
    vault.log.record("listen.start", cohort="chest")
    radiographs(site.export, "N1", "Q")
    scan(site.export, "N2", "R")
    cut_off()
    gone = erase(vault, cohort="chest", unfinished=True)
    assert (gone.cohorts, gone.unfinished) == ({}, "chest")


def test_erasing_a_cohort_leaves_what_another_has_noted_of_the_same_image(site, vault):
    radiographs(site.export, "E1", "P", views=["PA"])
    site()
    site(cohort="other")
    [image] = vault.cohorts.instances("other")
    vault.exclusions.withdraw("other", [image.identity.uid])
    erase(vault, cohort="chest")
    assert vault.exclusions.is_withdrawn("other", image.identity.uid)


def test_a_vault_of_the_first_release_can_shrink_before_an_ingest_fills_it(folders, tmp_path):
    shutil.copytree(DATA / "vault-1/site", folders.home)
    films = radiographs(tmp_path, "N1", "P")
    with unlocked(folders.home) as vault:
        runs = vault.runs.all()
        with unlocked(folders.home):
            ingest.ingest(folders, vault, "first", films)
        assert not vault.database.can_shrink()
        ingest.ingest(folders, vault, "second", films)
        assert vault.database.can_shrink()
        assert vault.runs.all() == runs
        vault.check()
