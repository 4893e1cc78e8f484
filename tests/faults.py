"""Work that is done in a process of its own, to be killed or to meet a full disk."""

import itertools
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing, nullcontext
from pathlib import Path

from overread.core.errors import OverreadError
from overread.core.files import atomic_file, scratch_folder
from overread.report import signing
from overread.services.admin import erasing, maintenance, retention, users
from overread.services.admin.users import fingerprint
from overread.services.audit import running as auditing
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.reports import signatures
from overread.services.reports.signatures import Signing
from overread.vault import keys, store
from support import PASSPHRASE, Scripted, resume, run_audit

OTHER = "another passphrase"
PLAN = {"probes": ("factuality", "overcaution")}

_processes = multiprocessing.get_context("forkserver")
# The server cannot find this module, so it is told what this one imports.
_processes.set_forkserver_preload(
    [
        "pytest",
        *(each.__module__ for each in (ingest, Signing, maintenance.rotate, auditing.run_audit)),
    ]
)


def unlocked(home, user=None, passphrase=PASSPHRASE):
    return closing(store.unlock(home, user, passphrase))


def model():
    """Its replies differ from image to image, and are the same in any process."""
    replies = ("yes", "no", "I cannot help with that.")
    return Scripted(lambda r: replies[zlib.crc32(repr((r.image, r.turns[-1].text)).encode()) % 3])


def take_in(vault, home, studies):
    ingest(Folders(home, home), vault, "chest", [studies / "dicom"], labels=studies / "labels.csv")


def audit(vault, *_):
    """Start the run, or take it up again."""
    if not (runs := vault.runs.all()):
        run_audit(vault, model(), **PLAN)
    elif not runs[0].finished:
        resume(vault, model())


def report(vault, home, *_):
    signatures.write(vault, None, home.with_name(f"{home.name}-report"), Signing("reviewed"))


def verify_report(vault, home):
    signing.verify(home.with_name(f"{home.name}-report"), trusted=fingerprint(vault))


def rotate(vault, *_):
    maintenance.rotate(vault)


def back_up(vault, home, *_):
    maintenance.back_up(vault, home.with_name(f"{home.name}-backup"))


def erase(vault, *_):
    erasing.erase(vault, cohort="chest")


def erase_until(vault, _, step):
    """Die just before the erasure's `step`th return of free pages to the disk."""
    shrink, steps = vault.database.shrink, itertools.count(1)
    vault.database.shrink = lambda: _die() if next(steps) == step else shrink()
    erase(vault)


def keep_up_within(vault, home, most_bytes, before):
    """Look after the vault in every way, and fail if the process's memory grows by too much."""

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    at_first = peak()
    erasing.erase(vault, patients=["P"])
    retention.erase_old(vault, before)
    maintenance.check(vault)
    back_up(vault, home)
    restore(None, home.with_name("restored"), home.with_name(f"{home.name}-backup"))
    erase(vault)
    assert peak() - at_first < most_bytes


def die_while_writing(_, folder):
    tempfile.tempdir = str(folder)
    with atomic_file(folder / "cases.csv") as draft, scratch_folder("restore"):
        draft.write_text("A patient's data")
        _die()


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def change_passphrase(vault, *_):
    users.change_passphrase(vault, OTHER)


def log_views(vault, _, count):
    for _ in range(count):
        vault.log.record("results.view")


def start(work, home, *arguments, after=None, at_step=None):
    """Begin `work` on the vault. It dies, with no chance to tidy up, `after` so many CPU seconds or
    just before its `at_step`th renaming or removal of a file."""
    spent = _processes.Value("d", lock=False)
    process = _processes.Process(target=_do, args=(work, home, arguments, after, at_step, spent))
    process.start()
    process.spent = spent
    return process


def finish(process):
    """Whether it reached its end."""
    process.join()
    assert process.exitcode in (0, -signal.SIGPROF, -signal.SIGKILL)
    return process.exitcode == 0


def _do(work, home, arguments, after, at_step, spent):
    keys.ARGON2ID.update(memory_kib=64, passes=1)
    steps = itertools.count(1)

    def step(event, _):
        if event in ("os.rename", "os.remove") and next(steps) == at_step:
            _die()

    with unlocked(home) if (home / store.DATABASE).exists() else nullcontext() as vault:
        sys.addaudithook(step)
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, after or 0)  # it has no handler, so it kills
        work(vault, home, *arguments)
        spent.value = time.process_time() - began


def create(_, home):
    store.create(home, "ada", PASSPHRASE)


def restore(_, home, backup):
    maintenance.restore(backup, home, None, lambda: PASSPHRASE)


def fill_the_disk(source, disk, studies):
    """Give each job ever more room, until it succeeds. Print how often it was refused first."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "none", disk], check=True)
    home, ballast = shutil.copytree(source, disk / "site"), disk / "ballast"
    for work in (take_in, audit, report, back_up, rotate):
        for refusals, room in enumerate(itertools.chain([0], (2**n for n in range(15, 25)))):
            ballast.write_bytes(bytes(max(shutil.disk_usage(disk).free - room, 0)))
            try:
                with unlocked(home) as vault:
                    work(vault, home, studies)
            except (OverreadError, OSError) as error:
                if not any(word in str(error).lower() for word in ("disk", "space")):
                    raise
                left = {path.name for path in disk.iterdir()}
                assert f"site-{work.__name__.replace('_', '')}" not in left
                assert not [name for name in left if name.startswith(".")]
            else:
                sys.stdout.write(f"{work.__name__} {refusals}\n")
                break
            finally:
                ballast.unlink()
                with unlocked(home) as vault:
                    maintenance.check(vault)
    shutil.copytree(disk, source.with_name("afterwards"))


if __name__ == "__main__":
    fill_the_disk(*map(Path, sys.argv[1:]))
