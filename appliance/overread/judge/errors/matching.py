"""Pairs the findings of a draft with those of the signed report."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import TypeAlias

from overread.judge.errors.details import lie_apart, lie_together, on_other_sides, sides_of
from overread.judge.errors.findings import Finding
from overread.judge.errors.words import GRAVE, NOT_EXPLAINED_BY

Pair: TypeAlias = tuple[Finding, Finding]
"""A finding of the report, and the draft's finding of the same kind."""


def paired(reported: Sequence[Finding], drafted: Sequence[Finding]) -> list[Pair]:
    """Pair findings of the same kind, each at most once, and those that agree best first.

    Two that differ in both side and place are two findings: one missed, and one false.
    """
    pairs: list[Pair] = []
    taken: set[Finding] = set()
    alike = (pair for pair in product(reported, drafted) if pair[0].is_the_same_as(pair[1]))
    for pair in sorted(alike, key=_distance):
        if taken.isdisjoint(pair) and _conflicts(pair) < 2:
            pairs.append(pair)
            taken.update(pair)
    return pairs


def left_over(
    findings: Sequence[Finding], others: Sequence[Finding], pairs: Sequence[Pair]
) -> Iterator[Finding]:
    """Yield the findings of one text that the other lacks. A finding and its parts count once."""
    taken = {each for pair in pairs for each in pair}

    def is_met(finding: Finding) -> bool:
        return finding in taken or any(_covers(each, finding, taken) for each in others)

    for whole in (each for each in findings if not (each.part_of or each.is_an_artifact)):
        parts = [each for each in findings if each.whole is whole and each is not whole]
        causes = [each for each in parts if whole.is_a_sign_of(each)]
        # Of "atelectasis or scarring" either will do, but a diagnosis needs more than its sign.
        choices = [e for e in parts if not whole.is_certain and not e.is_a_sign_of(whole)]
        if not any(map(is_met, [whole, *causes, *choices])):
            yield whole
            continue
        # "Atelectasis" does not answer "opacity, atelectasis or pneumonia".
        grave = [each for each in causes if each.family in GRAVE]
        if not any(map(is_met, grave)):
            yield from grave[:1]
        if choices and not grave:
            # A list of possibilities does not come free because one of them is right.
            yield from [e for e in (*choices, whole) if e.family in GRAVE and not is_met(e)][:1]


def _covers(other: Finding, finding: Finding, taken: Collection[Finding]) -> bool:
    """Say whether a finding of the other text takes this one in.

    "Bilateral effusions" covers a left one. "Pneumonia" covers an opacity, but not the other way
    about; and if both texts have the pneumonia, only an opacity that is said to lie with it.
    """
    if not finding.can_lie_with(other):
        return False
    if finding.family in GRAVE and other.family not in GRAVE:
        return False  # a granuloma does not account for a nodule
    if other.family in NOT_EXPLAINED_BY.get(finding.family, ()):
        return False
    is_beside_it = lie_together(finding.mentions, other.mentions) and not finding.is_apart_from(
        other
    )
    is_its_cause = finding.is_a_sign_of(other) and (other not in taken or is_beside_it)
    return is_its_cause or finding.is_the_same_as(other)


def _conflicts(pair: Pair) -> int:
    ours, theirs = (each.mentions for each in pair)
    return on_other_sides(ours, theirs) + lie_apart(ours, theirs)


def _distance(pair: Pair) -> tuple[int, bool, int]:
    ours, theirs = (each.mentions for each in pair)
    shared = max(len(a.terms & b.terms) for a, b in product(ours, theirs))
    return _conflicts(pair), sides_of(ours) != sides_of(theirs), -shared
