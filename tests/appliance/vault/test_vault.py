import json
import sqlite3

import pytest
import sqlcipher3

from overread.core.errors import CheckFailed, VaultError, WrongSecret
from overread.services.admin.users import fingerprint
from overread.vault import store
from support import PASSPHRASE


def test_plain_sqlite_cannot_read_it_and_other_accounts_cannot_open_it(vault, folders):
    with pytest.raises(sqlite3.DatabaseError):
        sqlite3.connect(folders.home / "vault.db").execute("SELECT * FROM sqlite_master")
    assert {path.stat().st_mode & 0o077 for path in [folders.home, *folders.home.iterdir()]} == {0}


def test_only_the_passphrase_opens_it(vault, folders):
    assert fingerprint(store.unlock(folders.home, None, PASSPHRASE)) == fingerprint(vault)
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, None, PASSPHRASE + "!")
    with pytest.raises(VaultError, match="no user"):
        store.unlock(folders.home, "_recovery", PASSPHRASE)


@pytest.mark.parametrize(
    "edit",
    [
        lambda keys: keys.update(vault="0" * 32),
        lambda keys: keys["slots"][0].update(name="eve"),
        lambda keys: keys["slots"][0].update(public_key=keys["slots"][1]["public_key"]),
        lambda keys: keys["slots"][0].update(sealed_data_key=keys["slots"][1]["sealed_data_key"]),
        lambda keys: keys["slots"][0]["kdf"].update(memory_kib=2**31),
        lambda keys: keys["slots"][0]["kdf"].update(note="added"),
        lambda keys: keys["slots"][0]["kdf"].pop("passes"),
        lambda keys: keys["slots"][0]["kdf"].pop("salt"),
    ],
)
def test_an_edited_slot_does_not_open(vault, folders, edit):
    keys = json.loads((path := folders.home / "keys.json").read_text())
    edit(keys)
    path.write_text(json.dumps(keys))
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, None, PASSPHRASE)


def test_the_recovery_key_sets_a_new_passphrase_and_keeps_the_data(folders):
    vault, key = store.create(folders.home, "ada", PASSPHRASE)
    before = fingerprint(vault)
    with pytest.raises(WrongSecret):
        store.recover(folders.home, None, "AAAA" * 8, "another passphrase")
    store.recover(folders.home, None, key.lower().replace("-", " "), "another passphrase")

    recovered = store.unlock(folders.home, "ada", "another passphrase")
    assert recovered.pseudonym("patient", "1") == vault.pseudonym("patient", "1")
    assert fingerprint(recovered) != before
    with pytest.raises(WrongSecret):
        store.unlock(folders.home, "ada", PASSPHRASE)


def test_a_vault_is_never_replaced_even_with_its_keys_lost(vault, folders):
    (folders.home / "keys.json").unlink()
    with pytest.raises(VaultError, match="already"):
        store.create(folders.home, "ada", PASSPHRASE)


def test_pseudonyms_differ_between_vaults(vault, tmp_path):
    other, _ = store.create(tmp_path / "other", "ada", PASSPHRASE)
    assert vault.pseudonym("patient", "1") != other.pseudonym("patient", "1")


def test_a_vault_from_a_newer_version_is_refused_untouched(vault, folders):
    with vault.database.transaction() as db:
        db.table("_sqlite_migrations").insert(
            {"migration_set": "overread", "name": "999", "applied_at": ""}
        )
    vault.close()
    before = (folders.home / "vault.db").read_bytes()
    with pytest.raises(VaultError, match="newer"):
        store.unlock(folders.home, None, PASSPHRASE)
    assert (folders.home / "vault.db").read_bytes() == before


def test_a_flipped_bit_is_reported(vault, folders):
    vault.close()
    content = bytearray((path := folders.home / "vault.db").read_bytes())
    content[200] ^= 1
    path.write_bytes(content)
    with pytest.raises(VaultError, match="damaged"):
        store.unlock(folders.home, None, PASSPHRASE)


def test_a_change_and_its_entry_commit_together(vault):
    def fail_midway():
        with vault.log.change("test") as db:
            db.execute("INSERT INTO cohorts VALUES ('half', '[]', '{}', 0, 0)")
            raise KeyboardInterrupt

    head = vault.log.verify()
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert (vault.log.verify(), vault.cohorts.names()) == (head, [])


@pytest.mark.parametrize("change", ["UPDATE audit SET user = 'eve'", "DELETE FROM audit"])
def test_the_log_refuses_a_change_and_shows_a_forced_one(vault, change):
    vault.log.record("third")
    with pytest.raises(sqlcipher3.IntegrityError), vault.database.transaction() as db:
        db.execute(change)
    with vault.database.transaction() as db:
        db.execute(f"DROP TRIGGER audit_no_{change.split()[0].lower()}")
        db.execute(f"{change} WHERE number = 2")
    with pytest.raises(CheckFailed, match="entry 2"):
        vault.log.verify()
