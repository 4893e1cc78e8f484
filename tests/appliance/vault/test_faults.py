"""Kills, a full disk, flipped bits and two writers: nothing that was committed is lost."""

import random
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import count

import pytest

import faults
from faults import OTHER, finish, start, unlocked
from overread.core.errors import VaultError, WrongSecret
from overread.services import doctor
from overread.services.admin import maintenance
from overread.services.admin.users import fingerprint
from overread.services.audit.viewing import view_results
from overread.services.folders import Folders
from overread.vault import database, store
from overread.vault.errors import Damaged
from support import PASSPHRASE, without_network

KILLS = 4


@pytest.fixture
def empty(vault, folders):
    vault.close()
    return folders.home


@pytest.fixture
def ingested(chest, vault, folders):
    vault.close()
    return folders.home


@pytest.fixture
def audited(ingested):
    with unlocked(ingested) as vault:
        faults.audit(vault)
    return ingested


def copy(home, name):
    return shutil.copytree(home, home.with_name(name))


def killed(work, home, *arguments):
    """Copies of the site, in each of which the work was killed at a seeded random moment.

    The work is done to its end in `home` itself.
    """
    copies = [copy(home, f"killed-{n}") for n in range(KILLS)]
    whole = start(work, home, *arguments)
    assert finish(whole)
    moments = random.Random(work.__name__)
    ends = [
        finish(
            start(work, each, *arguments, after=whole.spent.value * (n + moments.random()) / KILLS)
        )
        for n, each in enumerate(copies)
    ]
    assert not all(ends)
    return copies


def stopped(work, home, *arguments):
    """Copies of the site, one killed before each of the work's steps among the files."""
    for step in count(1):
        if finish(start(work, each := copy(home, f"stopped-{step}"), *arguments, at_step=step)):
            assert step > 2
            return
        yield each


def contents(vault):
    cohort = vault.cohorts.load("chest")
    return cohort, [vault.cohorts.image(case.image).tobytes() for case in cohort.cases]


@pytest.mark.slow
def test_a_killed_ingest_is_completed_by_running_it_again(empty, studies):
    copies = killed(faults.take_in, empty, studies)
    with unlocked(empty) as vault:
        unbroken = contents(vault)
    for home in copies:
        with unlocked(home) as vault:
            maintenance.check(vault)
            logged = sum(entry.action == "image.add" for entry in vault.log.entries())
            assert len(vault.cohorts.instances("chest")) == logged
            faults.take_in(vault, home, studies)
            assert contents(vault) == unbroken


@pytest.mark.slow
def test_a_killed_audit_shows_its_results_and_resumes_to_the_same_figures(ingested):
    copies, cut_off = killed(faults.audit, ingested), 0
    with unlocked(ingested) as vault:
        unbroken = view_results(vault, None).figures
        replies = vault.database.row("SELECT count(*) FROM exchanges")
    for home in copies:
        with unlocked(home) as vault:
            maintenance.check(vault)
            cut_off += (
                bool(vault.runs.all())
                and not view_results(vault, None).as_record().as_json()["complete"]
            )
            faults.audit(vault)
            assert view_results(vault, None).figures == unbroken
            assert vault.database.row("SELECT count(*) FROM exchanges") == replies
    assert cut_off


@pytest.mark.slow
def test_a_killed_report_is_whole_or_absent(audited):
    for home in killed(faults.report, audited):
        with unlocked(home) as vault:
            if not home.with_name(f"{home.name}-report").exists():
                faults.report(vault, home)
            faults.verify_report(vault, home)
    assert not list(audited.parent.glob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize("blows", [killed, stopped])
def test_a_killed_rotation_leaves_a_vault_that_every_user_opens(ingested, blows):
    with unlocked(ingested) as vault:
        vault.users.add("bo", ["operator"], OTHER)
        before, old_key = contents(vault), vault.database.data_key
    for home in blows(faults.rotate, ingested):
        with unlocked(home, "bo", OTHER) as vault:
            assert contents(vault) == before
            assert (vault.database.data_key != old_key) == bool(maintenance.check(vault).rotated)
        assert len(store.key_ring(home).slots) == 3
        assert not list(home.glob(".[kv]*"))
        with unlocked(home) as vault:
            vault.rotate()


def test_after_a_killed_change_of_passphrase_exactly_one_opens(empty):
    with unlocked(empty) as vault:
        signer = fingerprint(vault)
    outcomes = set()
    for home in stopped(faults.change_passphrase, empty):
        opening = []
        for passphrase in (PASSPHRASE, OTHER):
            try:
                with unlocked(copy(home, f"{home.name} {passphrase}"), "ada", passphrase) as vault:
                    opening.append((passphrase, fingerprint(vault)))
            except WrongSecret:
                pass
        [outcome] = opening
        outcomes.add(outcome)
    assert outcomes == {(PASSPHRASE, signer), (OTHER, signer)}


def test_a_killed_erasure_is_finished_or_says_what_is_left(audited):
    states = set()
    for home in stopped(faults.erase, audited):
        with unlocked(home) as vault:
            found = maintenance.check(vault)
            is_due = any("cut off" in line for line in found.due)
            states.add((len(vault.cohorts.names()), bool(found.rotated), is_due))
    assert states == {(1, False, False), (0, False, True), (0, True, False)}


@pytest.mark.parametrize("work", [faults.create, faults.restore])
def test_a_killed_init_or_restore_leaves_no_vault_and_can_be_repeated(empty, tmp_path, work):
    with unlocked(empty) as vault:
        maintenance.back_up(vault, tmp_path / "backup")
    arguments = [tmp_path / "backup"] if work is faults.restore else []
    (bare := tmp_path / "bare").mkdir()
    for home in stopped(work, bare, *arguments):
        with pytest.raises(VaultError, match="no vault"):
            store.key_ring(home)
        checks = doctor.examine(Folders(home, tmp_path / "no-models"))
        assert [each.status for each in checks if each.topic == "Vault"] == ["note"]
        work(None, home, *arguments)
        with unlocked(home) as vault:
            maintenance.check(vault)
        assert sorted(path.name for path in home.iterdir()) == ["keys.json", "reserve", "vault.db"]


@pytest.mark.slow
def test_a_full_disk_stops_each_job_cleanly_and_it_goes_on_once_there_is_room(empty, studies):
    if not without_network():
        pytest.skip("this machine cannot make a namespace")
    (disk := empty.with_name("disk")).mkdir()
    program = ["unshare", "--map-root-user", "--mount", sys.executable, faults.__file__]
    said = subprocess.check_output(
        [*program, empty, disk, studies], text=True, stderr=subprocess.STDOUT
    )
    assert "Traceback" not in said
    refusals = {job: int(times) for job, times in map(str.split, said.splitlines())}
    assert list(refusals) == ["take_in", "audit", "report", "back_up", "rotate"]
    assert min(refusals.values()) > 1

    with unlocked(empty) as roomy, unlocked(home := empty.parent / "afterwards/site") as cramped:
        faults.take_in(roomy, empty, studies)
        faults.audit(roomy)
        assert contents(cramped) == contents(roomy)
        assert view_results(cramped, None).figures == view_results(roomy, None).figures
        faults.verify_report(cramped, home)


def test_a_bit_flipped_anywhere_is_found_and_never_gives_other_figures(audited):
    with unlocked(audited) as vault:
        vault.rotate()  # so that every page is in use
        figures = view_results(vault, None).figures
    whole, places = (audited / "vault.db").read_bytes(), random.Random(7)
    for number in range(25):
        content = bytearray(whole)
        content[places.randrange(len(content))] ^= 1 << places.randrange(8)
        ((home := copy(audited, f"flipped-{number}")) / "vault.db").write_bytes(content)
        with pytest.raises(Damaged), unlocked(home) as vault:  # noqa: PT012
            assert view_results(vault, None).figures == figures
            maintenance.check(vault)


def test_a_flipped_bit_at_the_end_of_a_long_row_is_found_as_the_row_is_read(tmp_path):
    path, key = tmp_path / "long.db", bytes(32)
    with closing(database.Encrypted(path, key, draft=True)) as made:
        with made.transaction() as db:
            db.execute("CREATE TABLE long AS SELECT ? AS text", ["x" * 15_000])
        made.settle()
    content = bytearray(path.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)
    with (
        closing(database.Encrypted(path, key, draft=True)) as opened,
        pytest.raises(Damaged),
    ):
        opened.row("SELECT text FROM long")


def test_a_flipped_bit_in_one_slot_is_mended_when_another_user_unlocks(empty):
    with unlocked(empty) as vault:
        vault.users.add("bo", ["auditor"], OTHER)
    content = bytearray((empty / "keys.json").read_bytes())
    content[content.rindex(b'"sealed_data_key": "') + 30] ^= 1
    (empty / "keys.json").write_bytes(content)
    with pytest.raises(WrongSecret):
        unlocked(empty, "bo", OTHER)
    with unlocked(empty), unlocked(empty, "bo", OTHER) as vault:
        assert vault.log.latest("keys.repair")


def test_a_wrong_passphrase_touches_nothing(audited):
    def files():
        return {path: path.read_bytes() for path in audited.iterdir() if path.is_file()}

    before = files()
    with pytest.raises(WrongSecret):
        unlocked(audited, "ada", OTHER)
    assert files() == before


def test_a_second_ingest_is_refused_while_one_is_under_way(vault, folders, studies):
    with folders.only_one("ingest"), pytest.raises(VaultError, match="under way"):
        faults.take_in(vault, folders.home, studies)
    assert vault.cohorts.names() == []


def test_writers_at_once_lose_nothing_even_to_a_rotation_or_a_backup(ingested):
    jobs = [start(faults.audit, ingested), start(faults.back_up, ingested)]
    jobs += [start(faults.log_views, ingested, 40) for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch, unlocked(ingested) as vault:
        patch.setattr(database, "PATIENCE_ALONE", 120)
        vault.rotate()
    assert all(map(finish, jobs))
    with unlocked(ingested) as vault:
        assert maintenance.check(vault).rotated
        assert sum(entry.action == "results.view" for entry in vault.log.entries()) == 80
        assert view_results(vault, None).complete
    faults.restore(None, ingested.with_name("restored"), ingested.with_name("site-backup"))
