"""Chooses the findings whose errors are counted apart."""

from collections import Counter

from overread.battery.probe import Setup
from overread.core.draft_errors import Weight
from overread.judge.errors.names import judges_name
from overread.judge.reports.report import parse_report
from overread.judge.reports.statements import Presence
from overread.judge.reports.words import NAMES

MOST_UNLABELLED = 12


def counted_apart(setup: Setup) -> list[str]:
    """Return the labelled findings. With none, return those of the plan's limits and the reports.

    The drafts have no say in it, so two models get the same findings on the same studies.
    """
    if setup.cohort.findings:
        return [name for name in setup.cohort.findings if judges_name(name)]
    limits = (each for each in setup.plan.criteria if each.probe == "drafting")
    limited = [each.by["finding"].lower() for each in limits if "finding" in each.by]
    studies = Counter(name for case in setup.cohort.cases for name in stated_in(case.report))
    # Only the vocabulary's names may go into a report: any other is a word of a patient's text.
    weights = {n: setup.weights.of_finding(n) for n in studies if n in NAMES and judges_name(n)}
    stated = sorted(
        (name for name, weight in weights.items() if weight is not Weight.BENIGN),
        key=lambda name: (weights[name] is not Weight.URGENT, -studies[name], name),
    )
    others = (name for name in stated[:MOST_UNLABELLED] if name not in map(judges_name, limited))
    return list(dict.fromkeys([*filter(judges_name, limited), *others]))


def stated_in(report: str) -> set[str]:
    statements = parse_report(report).statements
    return {each.finding for each in statements if each.presence is Presence.PRESENT}
