"""What version 1 stored opens in every later version. `tools/vault_fixture.py` made it."""

import json
import shutil

import pytest

from overread.core.errors import VaultError
from overread.ingest.images.render import Picture
from overread.services.admin import audit_log, erasing, maintenance, users
from overread.services.admin.users import fingerprint
from overread.services.audit.viewing import view_results
from overread.services.review import overrides
from overread.vault import store
from support import DATA, Scripted, run_audit

OLD = DATA / "vault-1"
EXPECTED = json.loads((OLD / "expected.json").read_text())
PASSPHRASES = EXPECTED["passphrases"]


@pytest.mark.parametrize("source", ["site", "backup"])
def test_a_version_1_vault_opens_whole_and_can_be_worked_in(folders, source):
    if source == "site":
        shutil.copytree(OLD / "site", folders.home)
    else:
        maintenance.restore(OLD / "backup", folders.home, None, lambda: PASSPHRASES["ada"])
    vault = store.unlock(folders.home, None, PASSPHRASES["ada"])
    maintenance.check(vault)
    if source == "site":
        audit_log.read(vault, EXPECTED["log_head"])

    assert [user.as_json() for user in users.list_users(vault)] == EXPECTED["users"]
    assert fingerprint(vault) == EXPECTED["users"][0]["fingerprint"]
    images = [vault.cohorts.image(case.image) for case in vault.cohorts.load("chest").cases]
    assert [Picture(image).view().digest for image in images] == EXPECTED["images"]
    results = view_results(vault, None)
    pooled = [[f.id, f.by, f.value, f.low, f.high, f.n] for f in results.figures if not f.by]
    assert (pooled, results.verdict) == (EXPECTED["figures"], EXPECTED["verdict"])
    assert results.as_record().as_json()["agreement"]["refusal"]["n"] == 1
    assert [each.author for each in overrides.history(vault, None)] == ["ada"]

    patients = erasing.find_patients(vault, {"ID": "SYN00002"}, {})
    assert erasing.erase(vault, patients=patients).images == 2
    assert run_audit(vault, Scripted(lambda _: "yes")).run.id == "r-0002"
    assert store.unlock(folders.home, "bo", PASSPHRASES["bo"]).roles == ("reviewer",)
    assert store.recover(folders.home, "bo", EXPECTED["recovery_key"], "a new passphrase")


def test_key_slots_from_a_newer_version_are_refused_untouched(folders):
    shutil.copytree(OLD / "site", folders.home)
    keys = folders.home / "keys.json"
    keys.write_text(json.dumps(json.loads(keys.read_text()) | {"format": 2}))
    before = {path: path.read_bytes() for path in folders.home.iterdir()}
    with pytest.raises(VaultError, match="newer"):
        store.unlock(folders.home, None, PASSPHRASES["ada"])
    assert {path: path.read_bytes() for path in folders.home.iterdir()} == before
