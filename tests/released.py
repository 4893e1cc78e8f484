"""A copy of a site that a release left, and the real command at work in it."""

import json
import shlex
import shutil
import signal

from overread.services.folders import Folders
from release_site import write_inputs
from support import Command


class Site:
    """The site folder is `site`, and commands run beside it, among the fixture's other files."""

    def __init__(self, scratch, server, fixture=None):
        if fixture:
            shutil.copytree(fixture, scratch, dirs_exist_ok=True)
            if (scratch / "models").exists():
                (scratch / "models").rename(scratch / "site/models")
        write_inputs(scratch)
        self.scratch, self.server = scratch, server
        self.command = Command(Folders(scratch / "site", scratch / "site/models"), scratch)
        self.command.environment["OVERREAD_NEW_PASSPHRASE_FILE"] = str(scratch / "passphrase")

    def start(self, line, **options):
        """Start a command line. It may open with variables, and `SERVER` stands for the URL."""
        words = shlex.split(line)
        while "=" in words[0]:
            name, _, value = words.pop(0).partition("=")
            options[name] = value
        arguments = [self.server if word == "SERVER" else word for word in words]
        return self.command.start(
            *arguments, online="SERVER" in words or "listen" in words, **options
        )

    def run(self, line, **options):
        """Return what a command line printed, as a document if it has `--json`."""
        process = self.start(line, **options)
        if line.startswith("listen"):
            next(said for said in process.stderr if "Listening" in said)
            process.send_signal(signal.SIGTERM)
        out, err = process.communicate()
        # The self-test may well fail with a judge of random weights.
        allowed = (0, 1) if line.startswith("selftest") else (0,)
        assert process.returncode in allowed, f"`{line}` exited {process.returncode}: {err}"
        return json.loads(out) if "--json" in line else out

    def grade(self, line):
        """Run `review grade`, and type the first and the second answer in turn."""
        (self.scratch / "typed").write_text("1\n2\n" * 100)
        self.run(line, under=("sh", "-c", 'exec "$@" < typed', "sh"))

    def document(self, step):
        """Return the document of a recorded step: a command's output, or a file that one wrote."""
        if step.endswith(".json") and " " not in step:
            return json.loads((self.scratch / step).read_text())
        return self.run(step)
