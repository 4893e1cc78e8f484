"""What tests share: a scripted model, and the real command in an empty network namespace."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from overread.battery.driver import drive
from overread.core.events import ignore_events
from overread.core.messages import ModelHandle, NextToken, Reply
from overread.core.model_info import CompactJudgeInfo, LocalModelInfo, ScriptedInfo, ServedModelInfo
from overread.core.plan import Plan
from overread.core.study import Film, Prior
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.judge.tasks.registry import TASKS
from overread.services.audit import rescoring, running
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.preparing import Models, PreparedAudit, create_run
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders

PASSPHRASE = "correct horse battery"
ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
FEW_PROBES = ("factuality", "overcaution", "reliance")
FAILURE = Reply("The runtime failed.", finish="error")


class Scripted:
    """A model that says what a function of the request returns: text, or a whole `Reply`."""

    def __init__(self, script, name="scripted"):
        self.script = script
        self.calls = []
        self.events = []
        self.handle = ModelHandle(self._info(name), self._load)

    def describe(self, **changes):
        """Change what a run records of it."""
        self.handle = replace(self.handle, info=self.handle.info.replace(**changes))
        return self

    def _info(self, name):
        return ScriptedInfo(name=name, identity=name, artifact=name, runtime="script")

    @property
    def asked(self):
        return [request for call in self.calls for request in call]

    def answer(self, requests, images):
        assert set(images) == {image for request in requests for image in request.images}
        replies = [as_reply(self.script(request), request) for request in requests]
        self.calls.append(list(requests))
        return replies

    def close(self):
        self.events.append(f"close {self.handle.info.name}")

    def _load(self):
        self.events.append(f"load {self.handle.info.name}")
        return self


class ScriptedJudge(Scripted):
    def _info(self, name):
        return CompactJudgeInfo(name=name, identity=name, runtime="script", abilities=tuple(TASKS))


def as_local(model, **changes):
    """Describe a scripted model as a converted one, whose parity has not been checked."""
    name = model.handle.info.name
    source = {"name": name, "revision": None, "licence": None, "files": {"model.safetensors": name}}
    known = dict.fromkeys(("name", "identity", "artifact"), name)
    known |= {"runtime": "onnx-cpu", "precision": "fp32", "versions": {}, "source": source}
    model.handle = replace(model.handle, info=LocalModelInfo(**known | changes))
    return model


def served(name, server, *, kind=ServedModelInfo, **changes):
    """Describe a model, or with `kind` a judge, behind a server on another host."""
    known = {"name": name, "identity": name, "runtime": "server", "server": server}
    known |= {"on_this_machine": False, "token_probabilities": False, "sampling": {"top_p": 1}}
    if kind is ServedModelInfo:
        known |= {"artifact": server, "sitting": "one", "choice": {}}
    return kind(**known | changes)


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


def with_priors(cohort):
    """Return the cohort with the image and the labels of the case before as each case's prior."""
    cases = {}
    for place, case in enumerate(cohort.cases):
        before = cohort.cases[place - 1]
        labels = tuple((i.finding, i.gold) for i in cohort.items if i.case.id == before.id)
        cases[case.id] = replace(case, prior=Prior(Film(before.image.digest), "", None, labels))
    items = tuple(replace(item, case=cases[item.case.id]) for item in cohort.items)
    return replace(cohort, cases=tuple(cases.values()), items=items)


def plain_judge():
    """A judge of every task with no encoders: it matches whole texts and knows two bad words."""
    rules = RULES_ONLY.load()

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

    return ScriptedJudge(script, "plain judge")


def audited(vault, models, listener=ignore_events, **spec):
    """Run the product's own audit, on models that are ready."""
    home = vault.database.path.parent
    folders = Folders(home, home / "models")
    spec = AuditSpec(**spec)
    return running.run_audit(folders, vault, spec, listener, models=models, estimate=False)


def run_plan(vault, plan, model, judge=RULES_ONLY, encoders=None, cohort="chest"):
    return audited(vault, Models(model, judge, encoders or Encoders()), cohort=cohort, plan=plan)


def run_audit(vault, model, judge=RULES_ONLY, **plan):
    """Three probes, unless `probes` names others, or is empty for all."""
    return run_plan(vault, Plan(**{"probes": FEW_PROBES, **plan}), model.handle, judge)


def start_run(vault, plan, model, cohort="chest"):
    """Lock a run, and ask nothing."""
    return create_run(vault, PreparedAudit(cohort, plan, Models(model)))


def resume(vault, model, run=None, judge=RULES_ONLY):
    return audited(vault, Models(model.handle, judge), resume=vault.runs.get(run).id)


def rescore(vault, run, judge=RULES_ONLY, plan=None, **overrides):
    models = Models(rescoring.absent_model(run), judge)
    return audited(vault, models, rescore=run.id, plan=plan, overrides=overrides)


def audit_as_ordered(folders, vault, resume=None, settings=(), judge=(), **choice):
    """What `overread audit` does, in this process."""
    overrides = dict(settings) if resume else {"probes": FEW_PROBES, **dict(settings)}
    spec = AuditSpec(
        cohort="chest", overrides=overrides, model=choice, judge=dict(judge), resume=resume
    )
    return running.run_audit(folders, vault, spec, estimate=False)


def pages(folder):
    command = ["pdftotext", "-layout", folder / "report.pdf", "-"]
    text = subprocess.check_output(command, text=True)
    return [" ".join(page.split()) for page in text.split("\f")]


def figure(figures, metric, **by):
    [found] = [each for each in figures if (each.id, each.by) == (metric, by)]
    return found


def play(trial, script, judge=None):
    """Take one trial to its end with no vault, before the judge's rules or a script of its own."""
    rules = RULES_ONLY.load()

    def reply_to(request):
        if request.role == "candidate":
            return as_reply(script(request), request)
        return (judge and judge(request)) or rules.answer([request], {})[0]

    return drive(trial, lambda requests: list(map(reply_to, requests)))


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
