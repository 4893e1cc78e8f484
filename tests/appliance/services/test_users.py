import re
from pathlib import Path

import pytest

import overread
from overread.core.errors import OverreadError, VaultError, WrongSecret
from overread.services.admin import users
from overread.services.admin.users import fingerprint
from overread.services.audit.viewing import view_results
from overread.services.cohorts.ingest import ingest
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.vault import store
from overread.vault.roles import ROLES, Refused, roles_for
from support import PASSPHRASE, Scripted, run_audit

OTHER = "another passphrase"


@pytest.fixture
def joined(vault, folders):
    def join(name, *roles):
        users.add(vault, name, roles, OTHER)
        return store.unlock(folders.home, name, OTHER)

    return join


def last_entry(vault):
    *_, entry = vault.log.entries()
    return entry.user, entry.action, entry.detail


def test_each_user_has_a_passphrase_and_a_signing_key_of_their_own(vault, folders, joined):
    bo = joined("bo", "signer")
    assert (vault.roles, bo.roles) == (tuple(ROLES), ("signer",))
    listed = [user.fingerprint for user in users.list_users(bo)]
    assert listed == [fingerprint(vault), fingerprint(bo)]
    assert len(set(listed)) == 2
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, "bo", PASSPHRASE)


@pytest.mark.parametrize("role", ROLES)
def test_a_role_allows_its_own_work_and_no_other(
    chest, vault, folders, studies, tmp_path, joined, role
):
    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",), limit=2)
    bo = joined("bo", role)
    attempts = [
        ("operator", lambda: ingest(folders, bo, "chest", [], labels=studies / "labels.csv")),
        ("operator", lambda: run_audit(bo, Scripted(lambda _: "no"), probes=("factuality",))),
        ("signer", lambda: signatures.write(bo, "r-0001", tmp_path / "out", Signing("reviewed"))),
        ("admin", lambda: users.add(bo, "cy", ["signer"], OTHER)),
        ("admin", lambda: users.reset(bo, "cy" if role == "admin" else "ada", OTHER)),
        ("admin", lambda: users.set_roles(bo, "bo", ["admin"])),
        ("admin", lambda: users.remove(bo, "ada")),
    ]
    assert view_results(bo, None).figures
    for needed, attempt in attempts:
        if needed == role:
            attempt()
            continue
        length = vault.log.head().length
        with pytest.raises(Refused, match=f"the {needed} role"):
            attempt()
        assert last_entry(vault)[:2] == ("bo", "access.refuse")
        assert vault.log.verify().length == length + 1
    assert (tmp_path / "out").exists() == (role == "signer")
    assert len(vault.runs.all()) == 1 + (role == "operator")
    assert bo.may("case.view") == (role in ("operator", "reviewer", "signer"))


def test_every_action_in_the_source_has_its_roles():
    root = Path(overread.__file__).parents[2]
    source = "".join(
        p.read_text() for top in ("appliance", "tui") for p in root.glob(f"{top}/**/*.py")
    )
    named = set(re.findall(r'\.(?:change|record|require|may)\(\s*"(\w+\.\w+)"', source))
    assert "run.start" in named
    assert [action for action in named if not roles_for(action)] == []


def test_an_action_that_is_not_listed_takes_every_role(vault, joined):
    assert vault.may("new.thing")
    assert not joined("bo", "admin", "operator", "reviewer", "signer").may("new.thing")


def test_a_removed_user_is_out_at_once_and_an_old_keys_file_does_not_let_them_in(
    vault, folders, joined
):
    bo = joined("bo", "auditor")
    old = (keys := folders.home / "keys.json").read_bytes()
    users.remove(vault, "bo")
    new = keys.read_bytes()
    with pytest.raises(Refused, match="removed"):
        bo.log.record("results.view")
    with pytest.raises(VaultError, match="no user"):
        store.unlock(folders.home, "bo", OTHER)

    keys.write_bytes(old)
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, "bo", OTHER)
    assert keys.read_bytes() == new
    assert last_entry(vault) == ("bo", "access.refuse", {"wanted": "vault.unlock"})
    with pytest.raises(VaultError, match="is, or was"):
        users.add(vault, "BO", ["auditor"], OTHER)


def test_the_last_admin_stays(vault, folders, joined):
    joined("bo", "operator")
    with pytest.raises(VaultError, match="no admin"):
        users.remove(vault, "ada")
    with pytest.raises(VaultError, match="no admin"):
        users.set_roles(vault, "ada", ["signer"])
    users.set_roles(vault, "bo", ["admin"])
    users.remove(vault, "ada")
    assert store.unlock(folders.home, None, OTHER).user == "bo"


def test_a_new_passphrase_keeps_the_signing_key_and_a_reset_does_not(vault, folders, joined):
    bo = joined("bo", "signer")
    before = fingerprint(bo)
    users.change_passphrase(bo, "a third passphrase")
    again = store.unlock(folders.home, "bo", "a third passphrase")
    assert fingerprint(bo) == fingerprint(again) == before
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, "bo", OTHER)

    after = users.reset(vault, "bo", OTHER).fingerprint
    assert fingerprint(store.unlock(folders.home, "bo", OTHER)) == after != before


@pytest.mark.parametrize(
    ("name", "roles", "passphrase"),
    [
        ("bo", ["signer"], "short"),
        ("bo", ["recovery"], OTHER),
        ("bo", [], OTHER),
        ("_recovery", ["signer"], OTHER),
    ],
)
def test_a_faulty_user_changes_nothing(vault, folders, name, roles, passphrase):
    before = (folders.home / "keys.json").read_bytes(), vault.log.head(), users.list_users(vault)
    with pytest.raises(OverreadError):
        users.add(vault, name, roles, passphrase)
    after = (folders.home / "keys.json").read_bytes(), vault.log.head(), users.list_users(vault)
    assert after == before
