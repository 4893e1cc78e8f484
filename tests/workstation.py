"""A machine with no network, no compiler and no root, on which the manual's steps are typed."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import PASSPHRASE

PROJECT = Path(__file__).parents[1]
NOBODY = 65534
_TOOLS = ("date", "ls", "openssl", "sh", "sha256sum", "tar")


def steps(heading):
    """The commands under a heading of docs/install.md."""
    page = (PROJECT / "docs/install.md").read_text()
    [block] = re.findall(
        r"(?s)```sh\n(.*?)```", page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    )
    return block


class Workstation:
    def __init__(self, home):
        self.home, self.prefix = home, home / ".local"
        (tools := home / "tools").mkdir()
        for name in _TOOLS:
            (tools / name).symlink_to(shutil.which(name))
        (home / "passphrase").write_text(PASSPHRASE)
        self._as_a_user = ["unshare", "--map-current-user", "--net"]
        if os.geteuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            self._as_a_user = ["unshare", "--net", *drop]
        name = f"python{sysconfig.get_python_version()}"
        pythons = (Path(sys.executable).resolve(), f"/usr/bin/{name}")
        usable = (p for p in pythons if not self._run([p, "-c", "import venv"]).returncode)
        (tools / name).symlink_to(next(usable))
        self.environment = {
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "PATH": f"{self.prefix}/bin:{tools}",
            "OVERREAD_PASSPHRASE_FILE": str(home / "passphrase"),
        }

    def __call__(self, script, code=0, **variables):
        """What a shell printed, on standard output if it ended well."""
        settings = (f"{name}={value}" for name, value in (self.environment | variables).items())
        done = self._run(["env", "-i", *settings, "sh", "-ec", script])
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr if code else done.stdout

    def _run(self, command):
        return subprocess.run(
            [*self._as_a_user, *command],
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


@contextmanager
def workstation():
    """Outside pytest's own folders, which only their owner can enter."""
    with tempfile.TemporaryDirectory(prefix="workstation ") as home:
        yield Workstation(Path(home))
