"""Makes a small synthetic vault and its backup, which every later version must open.

python tools/vault_fixture.py tests/data/vault-1

Run it once for each version of the vault, into a new folder. A released fixture never changes.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from overread.controls.reader import Faithful
from overread.core.plan import Criterion, Plan
from overread.ingest.synthetic import write_cohort
from overread.services.admin import maintenance, users
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.review import grading, overrides, sampling
from overread.services.selftest import audit_control
from overread.vault import keys, store

PASSPHRASES = {"ada": "correct horse battery", "bo": "another passphrase"}
PLAN = Plan(
    probes=("factuality", "overcaution"), criteria=(Criterion("factuality.accuracy", min=0.5),)
)


def make(out: Path, scratch: Path) -> None:
    keys.ARGON2ID.update(memory_kib=64, passes=1)  # the passphrases are public anyway
    vault, recovery_key = store.create(home := scratch / "site", "ada", PASSPHRASES["ada"])
    users.add(vault, "bo", ["reviewer"], PASSPHRASES["bo"])
    sheet = write_cohort(scratch / "studies", 4, side=64)
    ingest(Folders(home, home), vault, "chest", [sheet.parent], labels=sheet)
    results = audit_control(vault, "chest", PLAN, Faithful)
    sampling.draw(vault, None, tasks=["refusal"])
    item = grading.next_item(vault, None)
    grading.grade(vault, item.id, "yes")
    overrides.override(vault, None, item.id, "yes", "So that the fixture has one.")
    out.mkdir(parents=True)
    maintenance.back_up(vault, out / "backup")
    maintenance.rotate(vault)
    expected = {
        "passphrases": PASSPHRASES,
        "recovery_key": recovery_key,
        "users": [user.as_json() for user in users.list_users(vault)],
        "log_head": vault.log.verify().hash,
        "images": [case.image.digest for case in vault.cohorts.load("chest").cases],
        "verdict": results.verdict,
        "figures": [
            [each["id"], each["by"], each["value"], each["low"], each["high"], each["n"]]
            for each in map(asdict, results.figures)
            if not each["by"]
        ],
    }
    vault.close()
    shutil.copytree(home, out / "site", ignore=shutil.ignore_patterns(".*"))
    (out / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(sys.argv[1]), Path(folder))
