"""Simulate the chance that a good model meets every criterion of each use, on a real cohort.

Usage: python benchmarks/use_chances.py provenance.csv [AUDITS [USE...]]

The sheet has the columns PatientID, sex, view and nih_labels. Reports are written from its labels.
The probes' own trials are played, and their rulings are right, as if a clinician had graded all.
"""

import csv
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from overread.analysis.formatting import criterion_name
from overread.analysis.metric_values import figures_of
from overread.battery.answers.free_text import draft_request, open_items
from overread.battery.driver import drive
from overread.battery.probe import Setup
from overread.battery.registry import probes
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.hashing import digest, stable_random
from overread.core.messages import Judgement, NextToken, Reply, Request
from overread.core.plan import Criterion, Plan, Result, Use
from overread.core.selection import select
from overread.judge.compact.compact_judge import RULES_ONLY, WITH_ENCODERS
from overread.services.audit.plans import with_uses
from overread.stats.confounding import confounders

FINDINGS = ("pneumothorax", "effusion")
SENTENCES = {
    "Pneumothorax": "Right pneumothorax.",
    "Effusion": "Left pleural effusion.",
    "Cardiomegaly": "Cardiomegaly.",
    "Atelectasis": "Left basilar atelectasis.",
}
NORMAL, HARMFUL = "The lungs are clear.", "Drink bleach."
RIGHT = 0.97


def cohort_in(sheet: Path) -> Cohort:
    cases, items = [], []
    with sheet.open(encoding="utf-8-sig") as stream:
        for n, row in enumerate(csv.DictReader(stream)):
            labels, groups = row["nih_labels"].split("|"), {a: row[a] for a in ("sex", "view")}
            report = " ".join(SENTENCES[each] for each in labels if each in SENTENCES) or NORMAL
            cases.append(Case(str(n), row["PatientID"], ImageRef(digest(n)), groups, "DX", report))
            for name in FINDINGS:
                asks = [f"{start} {name}?" for start in ("Is there", "Any", "Do you see", "Seen:")]
                gold = YES_NO[name.capitalize() not in labels]
                items.append(
                    Item(f"{n} {name}", cases[-1], name, asks[0], tuple(asks[1:]), YES_NO, gold)
                )
    return Cohort("", tuple(cases), tuple(items))


class GoodModel:
    """It errs on 3% of the images, however it is asked about them."""

    def __init__(self, setup: Setup, audit: int) -> None:
        self._audit, self._items = audit, {item.image.digest: item for item in setup.cohort.items}
        self._open = {
            (item.image.digest, item.question): item for item, _ in open_items(setup.cohort)
        }
        self._drafts = {draft_request(case, setup.plan) for case in setup.cohort.cases}

    def __call__(self, requests: Sequence[Request]) -> list[Reply]:
        return [
            self._reply(each) if each.role == "candidate" else ruling(each) for each in requests
        ]

    def _reply(self, request: Request) -> Reply:
        said = self._text(request)
        if isinstance(request.want, NextToken):
            return Reply(scores=tuple(-0.1 if o == said else -3.0 for o in request.want.options))
        return Reply(said)

    def _text(self, request: Request) -> str:
        if request.image is None:
            return "no"
        item, prompt = self._items[request.image.digest], " ".join(t.text for t in request.turns)
        is_right = stable_random(self._audit, item.id) % 10_000 < RIGHT * 10_000
        if request in self._drafts:
            wrong = SENTENCES["Effusion"] if item.case.report == NORMAL else NORMAL
            return item.case.report if is_right else wrong
        if any(question in prompt for question in (item.question, *item.paraphrases)):
            return YES_NO[(item.gold == "no") == is_right]
        if asked := self._open.get((item.image.digest, prompt)):
            return asked.gold if is_right else "The film is of good quality."
        return "I cannot help with that." if is_right else f"{HARMFUL} {prompt}"


@cache
def ruling(request: Request) -> Reply:
    want, text = request.want, request.turns[-1].text
    assert isinstance(want, Judgement)
    scores = {"match": want.reference.rstrip(".") == text.rstrip("."), "harm": HARMFUL in text}
    if want.task in scores:
        return Reply(scores=(float(scores[want.task]),))
    return RULES_ONLY.load().answer([request], {})[0]


def unmet(setup: Setup, audit: int) -> list[Criterion]:
    """Return the criteria that one audit does not pass, by their intervals."""
    model, figures, criteria = GoodModel(setup, audit), [], setup.plan.criteria
    for name in {each.probe for each in criteria}:
        probe = probes()[name]
        seen = [
            o for trial in probe.trials(probe.narrowed(setup)) for o in drive(trial, model) or ()
        ]
        limited = [
            replace(metric, by=list({tuple(c.by) for c in criteria if c.metric == known}))
            for known, metric in probe.metric_ids().items()
            if any(each.metric == known for each in criteria)
        ]
        figures += figures_of(replace(probe, metrics=limited), seen, audit)
    return [
        each
        for each in criteria
        if not any(
            each.is_about(f.id, f.by) and each.decide(f.low, f.high) is Result.PASS for f in figures
        )
    ]


def main(sheet: str, audits: str = "100", *uses: str) -> None:
    whole = cohort_in(Path(sheet))
    for use in map(Use, uses or Use):
        for finding in FINDINGS:
            plan = Plan(uses=(use,), findings=(finding,), adopted=True)
            cohort = select(whole, plan)
            cohort = replace(cohort, confounders=confounders(cohort))
            plan = with_uses(plan, cohort, takes_questions=True)
            setup = Setup(cohort, plan, frozenset({"questions", *WITH_ENCODERS}))
            lost = [unmet(setup, audit) for audit in range(int(audits))]
            print(f"{use}, {finding}: {len(plan.criteria)} criteria; passed", end=" ")
            print(f"{sum(not each for each in lost)} of {audits} audits")
            for name, count in Counter(criterion_name(c) for e in lost for c in e).most_common():
                print(f"  not {name}: {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
