"""A vault of real size: flat memory, a disk that is full or read-only, and what kills leave."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date

import numpy as np
import pydicom
import pytest
from pynetdicom import AE

import faults
from exports import film
from faults import finish, start, unlocked
from full_disk import add_films, small_disk
from overread.core import files
from overread.core.files import Lock, atomic_file, atomic_folder, scratch_folder
from overread.services import doctor
from overread.services.admin import maintenance
from overread.services.admin.retention import erase_old
from overread.services.folders import Folders
from overread.vault.errors import Damaged
from pacs_studies import listed
from scripted_pacs import web_archive

MB = 10**6


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 14) as mounted:
        yield mounted


@pytest.fixture
def on_disk(disk, vault, folders, overread):
    """Runs commands on a site that lies on the small disk, and holds 3 MB of cohort `kept`."""
    add_films(vault, "kept", 3, MB)
    vault.close()
    shutil.copytree(folders.home, disk.path / "site")
    return {"online": True, "under": disk.under, "OVERREAD_HOME": disk.inside / "site"}


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Films of half a megabyte each, which together are more than the small disk takes."""
    folder, random = tmp_path_factory.mktemp("noisy"), np.random.default_rng(0)
    noise = (random.random((700, 700)) * 0.3 + 0.3 for _ in range(16))
    return [
        film(folder / f"{n}.dcm", each, AccessionNumber=f"A{n}", StudyDate="20260101")
        for n, each in enumerate(noise)
    ]


@pytest.mark.slow
def test_nothing_that_looks_after_the_vault_holds_its_pictures_in_memory(vault, folders):
    """Each erasure is of 48 MB, and each copy of more. SQLite's caches alone may take 25 MB."""
    add_films(vault, "chest", 16, 3 * MB)
    add_films(vault, "theirs", 16, 3 * MB, patient="P")
    add_films(vault, "old", 16, 3 * MB, date="2001-02-03")
    vault.close()
    assert finish(start(faults.keep_up_within, folders.home, 36 * MB, date(2002, 1, 1)))
    assert (folders.home / "vault.db").stat().st_size < MB


@pytest.mark.slow
@pytest.mark.parametrize("into", ["large", "kept"])
def test_an_ingest_that_fills_the_disk_can_be_undone(overread, disk, on_disk, noisy, into):
    before = disk.free
    said = overread("ingest", noisy[0].parent, "--cohort", into, code=2, **on_disk).stderr
    assert re.search(r"\nError: The disk that holds \S+ is full\..*\nMake room.*\n$", said)
    disk.fill()
    assert disk.free == 0
    gone = overread.json("vault", "erase", "--cohort", into, "--unfinished", "--yes", **on_disk)
    assert f"`overread vault erase --cohort {into} --unfinished`" in said
    assert gone["images"] > 2
    assert disk.free > gone["bytes"] * 0.9
    disk.empty()
    assert disk.free > before - MB / 2
    with unlocked(shutil.copytree(disk.path / "site", overread.scratch / "after")) as vault:
        assert maintenance.check(vault).rotated
        assert vault.cohorts.lines() == [("kept", 3, 0, False)]


@pytest.mark.slow
def test_a_pull_and_the_receiver_meet_a_full_disk_with_no_traceback(overread, disk, on_disk, noisy):
    datasets = [pydicom.dcmread(path) for path in noisy]
    sheet = listed(overread.scratch, *(each.AccessionNumber for each in datasets))
    with web_archive(datasets) as shelf:
        pull = ("pull", shelf.source, "--accessions", sheet, "--cohort", "large", "--rate", 10**5)
        assert "is full" in overread(*pull, code=2, **on_disk).stderr

    listen = ("listen", "--cohort", "sent", "--port", 0, "--allow", "PACS@127.0.0.1")
    with overread.start(*listen, **on_disk) as receiver:
        try:
            port = int(re.search(r"port (\d+)", receiver.stderr.readline())[1])
            disk.fill()
            last = datasets[-1]
            sender = AE("PACS")
            sender.add_requested_context(last.SOPClassUID, last.file_meta.TransferSyntaxUID)
            association = sender.associate("127.0.0.1", port, ae_title="OVERREAD")
            assert association.send_c_store(last).Status == 0xA700  # out of resources
            association.release()
            sender.ae_title = "STRANGER"  # its refusal cannot be logged
            assert not sender.associate("127.0.0.1", port, ae_title="OVERREAD").is_established
        finally:
            receiver.send_signal(signal.SIGTERM)
        said = receiver.stderr.read()
    assert ("is full" in said, "Traceback" in said, "bug" in said) == (True, False, False)


@pytest.mark.slow
@pytest.mark.parametrize("can_shrink", [True, False], ids=["new", "of the first release"])
def test_whatever_the_room_an_erasure_is_whole_or_not_begun(vault, folders, disk, can_shrink):
    if not can_shrink:
        with vault.database.transaction() as db:
            connection = db.conn
        connection.executescript("PRAGMA auto_vacuum=NONE; VACUUM")
    add_films(vault, "gone", 2, MB)
    add_films(vault, "kept", 4, MB)
    assert vault.database.can_shrink() == can_shrink
    vault.close()
    rooms = range(MB // 4, 7 * MB, 3 * MB // 4)
    outcomes = disk.erase_with_each_room(folders.home, "gone", *rooms)
    whole = [
        room for room, each in zip(rooms, outcomes, strict=True) if each == [["kept"], True, ""]
    ]
    refused = outcomes[: -len(whole)]
    assert all(each[:2] == [["gone", "kept"], False] for each in refused)
    assert all("Nothing was erased" in each[2] for each in refused)
    # The copy takes 4.5 MB and 1 MB to spare. A file that shrinks gives 2 MB of that.
    assert whole[0] == pytest.approx((3.6 if can_shrink else 5.6) * MB, abs=0.8 * MB)


@pytest.mark.slow
def test_with_no_room_for_a_new_key_an_erasure_can_leave_that_due(overread, disk, vault, folders):
    add_films(vault, "old", 1, MB, date="2001-02-03")
    add_films(vault, "kept", 6, MB)
    vault.close()
    shutil.copytree(folders.home, disk.path / "site")
    disk.fill()
    there = {"online": True, "under": disk.under, "OVERREAD_HOME": disk.inside / "site"}
    erase = ("vault", "erase", "--before", "2002-01-01", "--yes")
    overread("vault", "backup", overread.scratch / "elsewhere", **there)
    assert "Nothing was erased" in overread(*erase, code=2, **there).stderr
    done = overread(*erase, "--rotate-later", **there)
    assert ("That is erased.\n" in done.stdout, "vault rotate" in done.stderr) == (True, True)
    assert disk.free > 0.9 * MB
    with unlocked(shutil.copytree(disk.path / "site", overread.scratch / "after")) as after:
        assert after.erasures.awaits_rotation()
        assert erase_old(after, date(2002, 1, 1)).studies == 0
        assert not after.erasures.awaits_rotation()


def test_an_erasure_that_is_killed_at_any_step_is_finished_by_the_next_unlock(
    chest, vault, folders
):
    faults.audit(vault)
    vault.close()
    for step in (1, 3, 5):
        home = shutil.copytree(folders.home, folders.home.with_name(f"killed-{step}"))
        assert not finish(start(faults.erase_until, home, step))
        with unlocked(home) as again:
            for table in ("images", "members", "exchanges", "trials", "items", "erasing"):
                assert not again.database.row(f"SELECT 1 FROM {table}"), table
            assert any("vault rotate" in line for line in maintenance.check(again).due)


@pytest.mark.slow
def test_a_site_that_cannot_be_written_to_is_told_why(overread, disk, on_disk, folders):
    disk.make_read_only()
    for command in (["results"], ["vault", "backup", overread.scratch / "backup"]):
        said = overread(*command, code=2, **on_disk).stderr
        assert ("mounted read-only" in said, "room" in said) == (True, False)
    assert "read-only" in str(doctor.examine(Folders(disk.path / "site", folders.models)))
    (folders.home / "vault.db").chmod(0o400)
    without_root = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    said = overread("results", code=2, online=True, under=without_root).stderr
    assert ("Permission denied" in said, "vault.db" in said, "room" in said) == (True, True, False)


def test_a_zeroed_page_at_the_end_of_a_picture_is_found_and_never_copied(vault, folders, tmp_path):
    add_films(vault, "chest", 1, 50_000)
    vault.close()
    with (folders.home / "vault.db").open("r+b") as stream:
        stream.seek(-4096, os.SEEK_END)
        stream.write(bytes(4096))
    for work in (maintenance.check, lambda v: maintenance.back_up(v, tmp_path / "backup")):
        with pytest.raises(Damaged):
            work(vault)


def test_no_zeroed_page_is_read_as_a_picture_an_embedding_or_a_smaller_cohort(site, vault, folders):
    film(site.export / "a", np.random.default_rng(0).random((96, 96)) * 0.3 + 0.3)
    site()
    [own] = vault.cohorts.instances("chest")
    names = tuple(f"{n:032}" for n in range(250))
    vault.cohorts.save(
        "chest", replace(own, identity=replace(own.identity, keys=names)), "image.add"
    )
    vault.pairs.add_embeddings("encoder", {own.original: [1.5] * 1536})
    reads = (
        lambda: vault.cohorts.image(own.case.image).tobytes(),
        lambda: vault.pairs.embedding("encoder", own.original).sum(),
        lambda: vault.cohorts.load("chest").cases,
    )
    right, found = [read() for read in reads], set()
    vault.close()
    sound = (path := folders.home / "vault.db").read_bytes()
    for start_of_page in range(len(sound) - 12 * 4096, len(sound), 4096):
        path.write_bytes(sound[:start_of_page] + bytes(4096) + sound[start_of_page + 4096 :])
        for read, expected in zip(reads, right, strict=True):
            try:
                assert read() == expected
            except Damaged:
                found.add(read)
        vault.close()
    assert found == set(reads)


def test_a_backup_removes_what_killed_ones_left_and_nothing_else(vault, folders):
    vault.close()
    beside = folders.home.parent
    assert not finish(start(faults.back_up, folders.home, at_step=1))
    [killed] = beside.glob(".*")
    assert (killed / "vault.db").exists()
    shutil.copytree(killed, beside / ".of-the-first-release.partial")
    elsewhere = ".from-another-machine.overread-00000000.partial"
    others = {".live.partial", ".notes.partial", ".link.partial", ".hidden", elsewhere}
    for name in others - {".link.partial"}:
        shutil.copytree(killed, beside / name)
    (beside / ".notes.partial/notes.txt").touch()
    (beside / ".link.partial").symlink_to(beside / ".hidden")

    with Lock(beside / ".live.partial"), atomic_folder(beside / "writing") as live:
        (live / "vault.db").touch()
        maintenance.back_up(vault, beside / "next")
        assert {each.name for each in beside.glob(".*")} == {*others, live.name}
    assert (beside / ".hidden/vault.db").exists()

    for each in (beside / elsewhere, *(beside / elsewhere).iterdir()):
        os.utime(each, (0, time.time() - 25 * 3600))
    maintenance.back_up(vault, beside / "a day later")
    assert {each.name for each in beside.glob(".*")} == others - {".live.partial", elsewhere}


def test_a_killed_export_or_trial_restore_is_removed_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(files.tempfile, "tempdir", str(tmp_path))
    assert not finish(start(faults.die_while_writing, tmp_path))
    assert len(list(tmp_path.glob(".*"))) == 2
    with atomic_file(tmp_path / "live.csv") as live:
        live.write_text("1")
        with scratch_folder("restore") as folder:
            assert set(tmp_path.iterdir()) == {live, folder.parent}
    assert list(tmp_path.iterdir()) == [tmp_path / "live.csv"]


def test_a_stored_picture_at_the_limit_on_pixels_draws_no_warning_from_pillow():
    program = (
        "import io, PIL.Image, overread.vault.cohorts; from overread.ingest.limits import PIXELS;"
        "PIL.Image.new('1', (PIXELS // 10**4, 10**4)).save(png := io.BytesIO(), 'PNG');"
        "PIL.Image.open(png)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not done.stderr
