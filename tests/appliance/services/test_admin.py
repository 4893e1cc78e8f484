"""Rotation, backups, erasure and the log."""

import json
import shutil
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest

from exports import film, picture
from overread.core.errors import CheckFailed, OverreadError, VaultError, WrongSecret
from overread.ingest.picking import Rule
from overread.report import signing
from overread.services.admin import audit_log, erasing, maintenance, users
from overread.services.admin.users import fingerprint
from overread.services.audit.viewing import view_results
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.services.review import grading, offline, overrides
from overread.vault import database, keys, store
from overread.vault.errors import Damaged
from overread.vault.roles import Refused
from support import PASSPHRASE, Scripted, plain_judge, rescore, resume, run_audit

OTHER = "another passphrase"
PAGE = 4096
PLAN = {"probes": ("factuality", "overcaution", "swap", "uncertainty")}


def dump(vault):
    """Every row of every table, but for the log, which only grows."""
    names = vault.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = {row["name"] for row in names} - {"audit", "secrets"}
    return {name: list(vault.database.rows(f"SELECT * FROM {name}")) for name in tables}


def restored(backup, home, secret=PASSPHRASE, user=None, **options):
    return maintenance.restore(backup, home, user, lambda: secret, **options)


def test_rotation_keeps_every_row_and_secret_and_shuts_out_old_keys(folders, studies, tmp_path):
    vault, recovery = store.create(folders.home, "ada", PASSPHRASE)
    vault.cohorts.create("chest", Rule())
    for name in ("bo", "cy"):
        users.add(vault, name, ["signer"], OTHER)
    old = store.key_ring(folders.home)
    [stolen] = old.unlock("cy", OTHER)
    users.remove(vault, "cy")
    assert "rotate" in maintenance.check(vault).due[-1]
    before, pseudonym = dump(vault), vault.pseudonym("patient", "1")
    # Whoever can write to keys.json must not be handed the next key.
    store.key_ring(folders.home).merged_with(old).write(folders.home / "keys.json")

    maintenance.rotate(vault)

    assert "rotate" not in str(maintenance.check(vault).due)
    assert store.key_ring(folders.home).users == ["ada", "bo"]
    with pytest.raises(Damaged):
        store.Vault(folders.home / "vault.db", stolen)
    bo = store.unlock(folders.home, "bo", OTHER)
    assert (dump(bo), bo.pseudonym("patient", "1")) == (before, pseudonym)
    assert fingerprint(bo) == bo.users.get("bo").fingerprint
    assert store.recover(folders.home, "ada", recovery, OTHER).user == "ada"
    assert (folders.home / "vault.db").stat().st_mode & 0o077 == 0


def test_an_old_passphrase_and_keys_file_do_not_open_a_later_key(vault, folders):
    [old] = store.key_ring(folders.home).unlock("ada", PASSPHRASE)
    users.change_passphrase(vault, OTHER)
    maintenance.rotate(vault)
    for slot in store.key_ring(folders.home).slots:
        with pytest.raises(keys.InvalidTag):
            old.unseal(bytes.fromhex(slot.sealed_data_key), "data key")


def test_a_new_recovery_key_replaces_the_old(folders):
    vault, old = store.create(folders.home, "ada", PASSPHRASE)
    new = maintenance.replace_recovery_key(vault)
    with pytest.raises(WrongSecret):
        store.recover(folders.home, None, old, OTHER)
    assert store.recover(folders.home, None, new, OTHER).user == "ada"


@pytest.mark.parametrize("work", [maintenance.rotate, lambda v: erasing.erase(v, cohort="chest")])
def test_rotation_and_erasure_wait_for_the_vault_to_be_closed(vault, folders, monkeypatch, work):
    monkeypatch.setattr(database, "PATIENCE_ALONE", 0)
    vault.cohorts.create("chest", Rule())
    with closing(store.unlock(folders.home, None, PASSPHRASE)) as other:
        with pytest.raises(VaultError, match="has the vault open"):
            work(vault)
        assert other.cohorts.names() == ["chest"]
    work(vault)


def test_upkeep_takes_an_admin(vault, folders, tmp_path):
    users.add(vault, "bo", ["reviewer", "signer"], OTHER)
    maintenance.back_up(vault, tmp_path / "backup")
    bo = store.unlock(folders.home, "bo", OTHER)
    for attempt in (
        lambda: maintenance.rotate(bo),
        lambda: maintenance.replace_recovery_key(bo),
        lambda: maintenance.back_up(bo, tmp_path / "other"),
        lambda: erasing.erase(bo, cohort="chest", dry_run=True),
        lambda: erasing.find_patients(bo, {"ID": "1"}, {}),
        lambda: audit_log.export(bo, tmp_path / "other"),
        lambda: restored(tmp_path / "backup", tmp_path / "new", OTHER, "bo"),
    ):
        with pytest.raises(Refused):
            attempt()
    assert [*tmp_path.glob("*other*"), *tmp_path.glob("new/*")] == []


def test_a_backup_restores_everything_with_a_passphrase_or_the_recovery_key(chest, vault, tmp_path):
    results, recovery = (
        run_audit(vault, Scripted(lambda _: "yes"), **PLAN),
        maintenance.replace_recovery_key(vault),
    )
    before = dump(vault)
    made = maintenance.back_up(vault, backup := tmp_path / "backup")
    users.change_passphrase(vault, OTHER)
    maintenance.rotate(vault)
    assert not any(b"effusion" in path.read_bytes().lower() for path in backup.iterdir())

    restored(backup, tmp_path / "a")
    restored(backup, tmp_path / "b", recovery, recovery=True)
    for name in "ab":
        again = store.unlock(tmp_path / name, None, PASSPHRASE)
        assert dump(again) == before
        assert view_results(again, None).figures == results.figures
        assert fingerprint(again) == fingerprint(vault)
        entries = audit_log.read(again, made.audit_log.head).entries
        assert entries[made.audit_log.length].action == "vault.restore"
    with pytest.raises(VaultError, match="already"):
        restored(backup, tmp_path / "a")
    with pytest.raises(OverreadError, match="never replaces"):
        maintenance.back_up(vault, backup)
    with pytest.raises(WrongSecret):
        restored(backup, tmp_path / "c", OTHER)


def flip(path, place=None):
    content = bytearray(path.read_bytes())
    content[place or len(content) // 2] ^= 1
    path.write_bytes(content)


def restate(folder, **changes):
    manifest = json.loads((folder / "backup.json").read_text())
    (folder / "backup.json").write_text(json.dumps({**manifest, **changes}))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder: flip(folder / "vault.db"), "vault.db is missing, or has changed"),
        (lambda folder: flip(folder / "keys.json"), "keys.json is missing, or has changed"),
        (lambda folder: (folder / "vault.db").unlink(), "missing"),
        (lambda folder: (folder / "backup.json").write_text("[" * 9999), "cannot be read"),
        (lambda folder: restate(folder, time="2099-01-01T00:00:00Z"), "backup.json has changed"),
        (lambda folder: restate(folder, hmac=None), "backup.json has changed"),
        (lambda folder: restate(folder, note="added"), "cannot be read"),
        (lambda folder: restate(folder, format=2), "newer"),
    ],
)
def test_an_unsound_backup_restores_nothing(vault, tmp_path, harm, cause):
    maintenance.back_up(vault, tmp_path / "backup")
    harm(tmp_path / "backup")
    with pytest.raises(OverreadError, match=cause):
        restored(tmp_path / "backup", tmp_path / "new")
    assert not list(tmp_path.glob("new/*"))


def test_a_damaged_vault_makes_a_whole_backup_or_none(chest, vault, folders, tmp_path):
    """A copy builds its indexes afresh, so damage to one of those costs the backup nothing."""
    maintenance.rotate(vault)
    rows = dump(vault)
    vault.close()
    path, refused = folders.home / "vault.db", 0
    sound = path.read_bytes()
    for place in range(PAGE + PAGE // 2, len(sound), 3 * PAGE):
        path.write_bytes(sound)
        flip(path, place)
        try:
            maintenance.back_up(vault, tmp_path / "backup")
        except Damaged:
            refused += 1
        else:
            copy = database.Encrypted(tmp_path / "backup/vault.db", vault.database.data_key)
            with closing(copy):
                assert dump(SimpleNamespace(database=copy)) == rows
            shutil.rmtree(tmp_path / "backup")
        vault.close()
        assert not list(tmp_path.glob("*backup*"))
    assert refused > 10


@pytest.fixture
def ward(site):
    """Patient 007 has two studies, which are in two cohorts. Each reply names its image."""
    rows = ["AccessionNumber,effusion,report"]
    for number in range(8):
        patient = "007" if number < 2 else f"P{number}"
        film(site.export / f"{number}.dcm", PatientID=patient, AccessionNumber=f"A{number}")
        rows.append(f"A{number},{number % 2},{'Okapi has a wet chest' if number < 2 else 'Dull'}")
    site("\n".join(rows))
    site("\n".join(rows[:4]), paths=[site.export / f"{n}.dcm" for n in range(3)], cohort="few")
    return site


def telling(request):
    return f"Perhaps, on film {request.image.digest}." if request.image else "no"


def traces(vault, cohort, patient=None):
    """All that names the cohort's images, or a patient's among them."""
    members = [m for m in vault.cohorts.instances(cohort) if patient in (None, m.case.patient)]
    ids = {member.case.id for member in members}
    items = [item.id for item in vault.cohorts.load(cohort).items if item.case.id in ids]
    return {
        *ids,
        *items,
        *(each for m in members for each in (m.id, m.original, *m.identity.keys[:1])),
    }


@pytest.mark.slow
def test_erasing_a_patient_reaches_everything_about_them_and_nothing_else(ward, vault, tmp_path):
    run_audit(vault, Scripted(telling), **PLAN)
    signatures.write(vault, None, tmp_path / "report", Signing("reviewed"))
    offline.export(vault, None, tmp_path / "page.html")
    while item := grading.next_item(vault, None):
        grading.grade(vault, item.id, "unsure")
        overrides.override(vault, None, item.id, next(iter(item.answers)), str(item.shown))
    cases, items = ward.cohort.cases, ward.cohort.items
    with vault.database.transaction() as db:
        for case in cases:
            db.execute("INSERT INTO embeddings VALUES ('e', ?, x'00')", [case.image.digest])
        for first, second in pairwise(items):
            values = "NULL, 'chest', 'm', 'e', 0, ?, ?, 0, 0, ''"
            db.execute(f"INSERT INTO pairs VALUES ({values})", [first.id, second.id])
        db.execute("DROP TRIGGER finished_run_pairs_no_insert")  # as if it had mined them
        db.execute("INSERT INTO run_pairs SELECT 'r-0001', id FROM pairs")
    [patient] = erasing.find_patients(vault, {"ID": " 007 "}, {"Accession": ("accession", "a1")})
    theirs = {patient, "Okapi", *traces(vault, "chest", patient), *traces(vault, "few", patient)}
    others, before, old_key = traces(vault, "chest") - theirs, dump(vault), vault.database.data_key
    assert all(trace in str(before) for trace in theirs)

    rehearsed = erasing.erase(vault, patients=[patient], dry_run=True)
    assert dump(vault) == before
    results = view_results(vault, None)
    gone = erasing.erase(vault, patients=[patient])

    after = dump(vault)
    assert gone == rehearsed
    assert (gone.cohorts, gone.images, gone.runs) == (
        {"chest": 2, "few": 2},
        2,
        ["r-0001"],
    )
    assert [trace for trace in theirs if trace in str(after)] == []
    assert patient not in str(list(vault.log.entries()))
    assert all(trace in str(after) for trace in others)
    for table in ("exchanges", "trials", "grades", "overrides", "pairs", "review_page_items"):
        assert 0 < len(after[table]) < len(before[table]), table
    used = {each for trial in after["trials"] for each in json.loads(trial["exchanges"])}
    assert used <= {exchange["id"] for exchange in after["exchanges"]}
    assert vault.database.data_key != old_key

    assert view_results(vault, None).figures == results.figures
    with pytest.raises(VaultError, match="erased"):
        rescore(vault, vault.runs.get(None), plain_judge().handle)
    assert "cut off" not in str(maintenance.check(vault).due)
    signed = signing.verify(tmp_path / "report", trusted=fingerprint(vault))
    audit_log.read(vault, signed.signers[0].audit_log.head)


def test_a_run_that_lost_a_patient_cannot_go_on_but_a_new_one_reuses_its_replies(ward, vault):
    def failing(request):
        if len(model.calls) == 7:
            raise KeyboardInterrupt
        return telling(request)

    with pytest.raises(KeyboardInterrupt):
        run_audit(vault, model := Scripted(failing), **PLAN)
    patients = erasing.find_patients(vault, {"ID": "007"}, {})
    theirs = traces(vault, "chest", *patients)
    erasing.erase(vault, patients=patients)

    assert [trace for trace in theirs if trace in str(dump(vault))] == []
    assert not view_results(vault, None).complete
    with pytest.raises(VaultError, match="erased"):
        resume(vault, Scripted(telling))
    again = run_audit(vault, Scripted(telling), **PLAN)
    assert again.run.spec.cohort.images == 6
    assert again.requests["reused"] > 0


def test_erasing_a_cohort_spares_the_images_that_another_holds(ward, vault):
    results = run_audit(vault, Scripted(telling), **PLAN)
    few, only_here = vault.cohorts.load("few"), traces(vault, "chest") - traces(vault, "few")
    assert erasing.erase(vault, cohort="chest").images == 5

    assert (vault.cohorts.names(), vault.cohorts.load("few")) == (["few"], few)
    assert all(vault.cohorts.image(case.image) for case in few.cases)
    assert [trace for trace in only_here if trace in str(dump(vault))] == []
    assert dump(vault)["exchanges"] == []
    assert view_results(vault, None).figures == results.figures
    assert ward().images == 8, "its name is free again"


def test_a_picture_with_no_patient_is_erased_by_its_file(site, vault):
    for name in ("a/1.png", "b/1.png"):
        picture(site.export / name)
    site()
    with pytest.raises(OverreadError, match="more than one"):
        erasing.find_patients(vault, {}, {"File": ("file", "1.png")})
    patients = erasing.find_patients(vault, {}, {"File": ("file", "a/1.png")})
    assert erasing.erase(vault, patients=patients).images == len(site.cohort.cases) == 1


def test_the_exported_log_verifies_alone_and_shows_an_edit_a_cut_and_a_clock_jump(
    vault, tmp_path, monkeypatch
):
    monkeypatch.setattr("overread.vault.audit_log.now", lambda: "2001-01-01T00:00:00Z")
    head = audit_log.export(vault, path := tmp_path / "log.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    assert [json.loads(line)["action"] for line in lines][-1] == "log.export"
    assert head.as_json() == {
        "length": 3,
        "head": vault.log.verify().hash,
        "clock_set_back_at": [3],
    }
    for harmed, cause in [
        ([lines[0], lines[1].replace("ada", "eve"), lines[2]], "entry 2"),
        ([lines[0], lines[1].replace("{", '{"note": 1, ', 1), lines[2]], "entry 2"),
        (lines[1:], "entry 1"),
        ([*lines, "\0 not JSON"], "entry 4"),
        (lines[:2], "does not pass"),
        ([], "empty"),
    ]:
        path.write_text("".join(harmed))
        with pytest.raises(CheckFailed, match=cause):
            audit_log.check_exported(path, head.head)


@pytest.mark.slow
def test_an_admins_day_by_the_commands(chest, vault, overread, tmp_path):
    vault.close()
    (tmp_path / "other").write_text(OTHER)
    overread("user", "add", "bo", "--roles", "auditor", OVERREAD_NEW_PASSPHRASE_FILE="other")
    overread("vault", "backup", "backup")
    patient = "SYN00002"
    (tmp_path / "ids").write_text(f"{patient}\nOkapi-1\n")
    refusal = overread("vault", "erase", "--patients-file", "ids", "--yes", code=2).stderr
    assert "Line 2" in refusal
    assert "Okapi" not in refusal
    assert overread.json("vault", "erase", "--patient", patient, "--yes")["images"] > 0
    as_bo = {"OVERREAD_PASSPHRASE_FILE": "other"}
    assert "admin role" in overread("vault", "rotate", "--user", "bo", code=2, **as_bo).stderr
    actions = [entry["action"] for entry in overread.json("vault", "log")["entries"]]
    assert {"vault.backup", "erase.patient", "keys.rotate", "access.refuse"} <= set(actions)

    shutil.move(tmp_path / "site", tmp_path / "lost")
    overread("vault", "restore", "backup")
    assert store.unlock(tmp_path / "site", "bo", OTHER).cohorts.load("chest") == chest
