"""Someone who types what a page says, into one shell in an empty network namespace."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from manual_hospital import AFTER, BEFORE, PRINTED
from support import Command, without_network


class Reader:
    def __init__(self, folders, folder, seen=""):
        if not without_network():
            pytest.skip("this machine cannot make a network namespace")
        self.folders, self.folder, self.seen = folders, folder, seen
        environment = Command(folders, folder).environment
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling doubles a command's start-up
        environment["OVERREAD_NEW_PASSPHRASE_FILE"] = environment["OVERREAD_PASSPHRASE_FILE"]
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}:/usr/sbin:/sbin"
        self._shell = subprocess.Popen(
            [*without_network(), "bash", "-o", "pipefail"],
            env=environment,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._output, self._job_output = folder / "output", folder / "job-output"

    def __enter__(self):
        self.run("ip link set lo up")
        return self

    def __exit__(self, *_):
        os.killpg(self._shell.pid, signal.SIGKILL)  # the shell, and the servers that it started
        self._shell.communicate()

    def follow(self, page, excused, way=None):
        for block in (block for block in page.blocks if block.way in (None, way)):
            if block.title:
                (self.folder / block.title).write_text(block.text)
            for command in block.commands:
                if not excused(command):
                    self._type(command)

    def run(self, command, code=0):
        self._shell.stdin.write(f"{{ {command}\n}} </dev/null >'{self._output}' 2>&1; echo $?\n")
        self._shell.stdin.flush()
        ended, said = self._shell.stdout.readline().strip(), self._output.read_text()
        assert ended == str(code), f"{command}\n{said}"
        assert "Traceback" not in said, f"{command}\n{said}"
        if "--drafts" not in command:  # there, a study with no draft counts as an error
            assert not re.search(r"reused, [1-9]\d* errors", said), f"{command}\n{said}"
        self.seen += said
        return said

    def start(self, command):
        """In the background. It is ready once it has printed a line."""
        self._job_output.write_text("")
        self.run(f"{command} >'{self._job_output}' 2>&1 &")
        deadline = time.monotonic() + 120
        while "\n" not in self._job_output.read_text():
            assert time.monotonic() < deadline, command
            time.sleep(0.05)

    def interrupt(self):
        """Stop what was last started, and return what it printed."""
        return self.run(f"kill $!; wait $! && cat '{self._job_output}'")

    def find(self, pattern, text=None):
        found = re.findall(pattern, text or self.seen)
        assert found, f"nothing printed so far matches {pattern}"
        return found[-1]

    def _type(self, line):
        command, _, comment = line.partition(" # ")
        command = re.sub(rf"\b({'|'.join(PRINTED)})\b", lambda m: self.find(PRINTED[m[1]]), command)
        self._meanwhile(BEFORE, command)
        if "until Ctrl-C" in comment:
            self.start(command)
        else:
            self.run(
                command, code=int(says[1]) if (says := re.search(r"exits (\d+)", comment)) else 0
            )
        self._meanwhile(AFTER, command)

    def _meanwhile(self, steps, command):
        for words, step in steps.items():
            if words in command:
                step(self)
