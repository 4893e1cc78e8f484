"""A small file system in a mount namespace of its own, which a test can fill or make read-only."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from overread.core.cohort import Case, ImageRef
from overread.core.disk import DiskError
from overread.core.instance import Identity, Instance, SeriesPosition
from overread.ingest.picking import Rule
from overread.services.admin import erasing
from overread.vault import reserve, store
from support import PASSPHRASE, without_network


class Disk:
    """Commands that are run `under` it find it at `inside`. Here its files are at `path`."""

    def __init__(self, inside, holder="self"):
        self.inside, self.path = inside, Path(f"/proc/{holder}/root{inside}")
        self.under = ["nsenter", f"-t{holder}", "--user", "--mount", "--preserve-credentials"]

    @property
    def free(self):
        return shutil.disk_usage(self.path).free

    def fill(self, leaving=0):
        with (self.path / "ballast").open("wb") as stream:
            if self.free > leaving:
                os.posix_fallocate(stream.fileno(), 0, self.free - leaving)

    def empty(self):
        (self.path / "ballast").unlink(missing_ok=True)

    def make_read_only(self):
        subprocess.run([*self.under, "mount", "-o", "remount,ro,bind", self.inside], check=True)

    def erase_with_each_room(self, site, cohort, *rooms):
        program = [*self.under, sys.executable, __file__, self.inside, site, cohort]
        return json.loads(subprocess.check_output([*program, *map(str, rooms)]))


@contextmanager
def small_disk(folder, megabytes):
    if not without_network():
        pytest.skip("this machine cannot make a namespace")
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m none "$0" && echo && exec cat'
    program = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Disk(folder, holder.pid)


def add_films(vault, cohort, count, size, patient=None, date=""):
    """Store pictures of so many bytes each, without the cost of rendering them."""
    vault.cohorts.create(cohort, Rule())
    for name in (f"{cohort}-{number}" for number in range(count)):
        case = Case(name, patient or name, ImageRef(name), {}, date=date)
        identity = Identity(name, name, name, case.patient, (name,))
        instance = Instance(name, identity, name, SeriesPosition(), {}, case, picked=True)
        vault.cohorts.save(cohort, instance, "image.add", b"x" * size)


def _erase_with_each_room(disk, site, cohort, *rooms):
    """Print what became of a fresh copy of the site, which has no reserve, with each free room."""
    home, outcomes = Path(disk, "site"), []
    for room in rooms:
        shutil.copytree(site, home, ignore=shutil.ignore_patterns(reserve.RESERVE))
        with closing(store.unlock(home, None, PASSPHRASE)) as vault:
            (home / reserve.RESERVE).unlink(missing_ok=True)
            old_key, said = vault.database.data_key, ""
            Disk(disk).fill(leaving=int(room))
            try:
                erasing.erase(vault, cohort=cohort)
            except DiskError as error:
                said = error.cause
            Disk(disk).empty()
            vault.check()
            outcomes.append([vault.cohorts.names(), vault.database.data_key != old_key, said])
        shutil.rmtree(home)
    json.dump(outcomes, sys.stdout)


if __name__ == "__main__":
    _erase_with_each_room(*sys.argv[1:])
