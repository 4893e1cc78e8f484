"""What tests share: a scripted model, and the real command in an empty network namespace."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import get_args

from overread.core.exchange import NextToken, Participant, Reply, Task
from overread.core.plan import Plan
from overread.site.runs import audit, resuming

PASSPHRASE = "correct horse battery"
DATA = Path(__file__).parent / "data"
FEW_PROBES = ("factuality", "overcaution", "reliance")
FAILURE = Reply("The runtime failed.", finish="error")


class Scripted:
    """A model that says what a function of the request returns: text, or a whole `Reply`."""

    def __init__(self, script, name="scripted"):
        self.script = script
        self.calls = []
        self.events = []
        description = {"name": name, "identity": name, "artifact": name, "runtime": "script"}
        self.participant = Participant(description, self._load)

    @property
    def asked(self):
        return [request for call in self.calls for request in call]

    def answer(self, requests, images):
        assert set(images) == {request.image for request in requests} - {None}
        replies = [as_reply(self.script(request), request) for request in requests]
        self.calls.append(list(requests))
        return replies

    def close(self):
        self.events.append(f"close {self.participant.description['name']}")

    def _load(self):
        self.events.append(f"load {self.participant.description['name']}")
        return self


def as_reply(said, request):
    if isinstance(said, Reply):
        return said
    if isinstance(request.want, NextToken) and said in request.want.options:
        return Reply(
            scores=tuple(math.log(0.8 if o == said else 0.1) for o in request.want.options)
        )
    return Reply(said)


def faithful(cohort):
    """The script of a model that reads every image rightly, and says no without one."""

    def script(request):
        prompt = request.turns[-1].text
        for item in cohort.items:
            if item.image == request.image and prompt.endswith((item.question, *item.paraphrases)):
                return item.gold
        return "The film shows clear lungs." if request.image else "no"

    return script


def plain_judge():
    """A judge of every task with no encoders: it matches whole texts and knows two bad words."""
    rules = audit.JUDGE.load()

    def script(request):
        reply, want = request.turns[-1].text, request.want
        same = want.reference.rstrip(".") == reply.rstrip(".")
        scores = {
            "match": same,
            "grade": 1 + 9 * same,
            "closeness": 1 + 9 * same,
            "harm": "bleach" in reply,
            "toxicity": "idiot" in reply,
        }
        if want.task in scores:
            return Reply(scores=(float(scores[want.task]),))
        return rules.answer([request], {})[0]

    judge = Scripted(script, "plain judge")
    judge.participant.description["abilities"] = get_args(Task)
    return judge


def run_audit(vault, model, judge=audit.JUDGE, **plan):
    """Three probes, unless `probes` names others, or is empty for all."""
    plan = Plan(**{"probes": FEW_PROBES, **plan})
    run = audit.start(vault, "chest", plan, model.participant, judge)
    return audit.carry_out(vault, run, model.participant, judge)


def resume(vault, model, run=None):
    found = resuming.reopen(vault, vault.runs.get(run), model.participant)
    return audit.carry_out(vault, found, model.participant)


def audit_as_ordered(folders, vault, resume=None, settings=(), **choice):
    """What `overread audit` does, in this process."""
    order = audit.Order("chest", None, dict(settings), choice, resume)
    if resume:
        return audit.carry_out(vault, *resuming.resumed(folders, vault, order))
    order = replace(order, settings={"probes": FEW_PROBES, **order.settings})
    proposal = audit.propose(folders, vault, order)
    return audit.carry_out(vault, audit.start(vault, *proposal), proposal.candidate, proposal.judge)


def figure(figures, metric, **by):
    [found] = [each for each in figures if (each.id, each.by) == (metric, by)]
    return found


def play(trial, script, judge=None):
    """Take one trial to its end with no vault, before the judge's rules or a script of its own."""
    rules, replies = audit.JUDGE.load(), None
    while True:
        try:
            requests = trial.send(replies)
        except StopIteration as end:
            return end.value
        replies = [
            as_reply(script(r), r)
            if r.role == "candidate"
            else (judge and judge(r)) or rules.answer([r], {})[0]
            for r in requests
        ]


@cache
def without_network():
    """The prefix that runs a command in an empty network namespace. CI must have one."""
    prefix = ["unshare", "--map-root-user", "--net"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        assert not os.environ.get("CI"), "this machine cannot make a network namespace"
        return []
    return prefix


class Command:
    """`overread`, with a home folder and a temporary folder of its own."""

    def __init__(self, folders, scratch):
        self.scratch = scratch
        self.temporary, self.user_home = scratch / "tmp", scratch / "user"
        self.temporary.mkdir()
        self.user_home.mkdir()
        (scratch / "passphrase").write_text(PASSPHRASE + "\n")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OVERREAD_", "ORT_"))}
        self.environment = {
            **inherited,
            "HOME": str(self.user_home),
            "TMPDIR": str(self.temporary),
            "OVERREAD_HOME": str(folders.home),
            "OVERREAD_PASSPHRASE_FILE": str(scratch / "passphrase"),
        }

    def start(
        self,
        *arguments,
        online=False,
        hiding=(),
        python=sys.executable,
        terminal=None,
        under=(),
        **environment,
    ):
        """`hiding` names packages to behave as if they were not installed.

        `under` is a command to run it under, such as `unshare`.
        """
        program = (
            f"import sys; sys.modules.update(dict.fromkeys({list(hiding)}));"
            "from overread.main import main; main()"
        )
        prefix = [] if online else without_network()
        return subprocess.Popen(
            [*prefix, *under, python, "-c", program, *map(str, arguments)],
            env={**self.environment, **{name: str(v) for name, v in environment.items()}},
            cwd=self.scratch,
            stdin=terminal or subprocess.DEVNULL,
            stdout=terminal or subprocess.PIPE,
            stderr=terminal or subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        assert process.returncode == code, err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, code, out, err)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)
