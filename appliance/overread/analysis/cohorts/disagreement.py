"""Counts and words the disagreement among a label sheet's readers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from overread.analysis.cautions.caution import Caution
from overread.core.cohort_counts import ReaderCounts
from overread.core.consensus import Consensus, DisagreementRule
from overread.stats.subgroups import SMALLEST_GROUP

HEADINGS = ("Finding", "Multi-read", "Disagreed", "To positive", "To negative", "Unlabelled")


def count_readers(found: Iterable[Consensus]) -> dict[str, ReaderCounts]:
    by_finding: dict[str, list[Consensus]] = defaultdict(list)
    for each in found:
        by_finding[each.finding].append(each)
    counts = {}
    for finding, own in sorted(by_finding.items()):
        disputed = Counter(each.label for each in own if not each.agreed)
        rules = {each.rule for each in own}
        counts[finding] = ReaderCounts(
            rules=[rule for rule in DisagreementRule if rule in rules],
            cases=len(own),
            disagreed=disputed.total(),
            positive=disputed["yes"],
            negative=disputed["no"],
            unlabelled=disputed[""],
        )
    return counts


def rows(readers: Mapping[str, ReaderCounts]) -> Iterator[tuple[str, int, int, int, int, int]]:
    """Yield the rows of a table with `HEADINGS`."""
    for finding, n in readers.items():
        yield finding, n.cases, n.disagreed, n.positive, n.negative, n.unlabelled


def rules_of(readers: Mapping[str, ReaderCounts]) -> str:
    used = {rule for counts in readers.values() for rule in counts.rules}
    return " ".join(rule.sentence for rule in DisagreementRule if rule in used)


def warnings_of(readers: Mapping[str, ReaderCounts]) -> Iterator[str]:
    if disagreed := sum(n.disagreed for n in readers.values()):
        yield (
            f"Labels on which the readers disagreed: {disagreed:,} of "
            f"{sum(n.cases for n in readers.values()):,}. {rules_of(readers)} "
            "--disagreement sets the rule."
        )


def cautions_of(readers: Mapping[str, ReaderCounts]) -> Iterator[Caution]:
    if not readers:
        return
    effect = ""
    if any(n.unlabelled for n in readers.values()):
        effect = "Disputed studies with no label are left out, which may flatter the model."
    elif any(n.disagreed for n in readers.values()):
        effect = "Another rule would give other labels, and other figures."
    counts = "; ".join(
        f"{finding} {_shown(n.cases)}, {_shown(n.disagreed)}, {_shown(n.unlabelled)}"
        for finding, n in readers.items()
    )
    yield Caution(
        f"Labels combine several readers. {rules_of(readers)}",
        effect,
        "In the whole cohort, the cases with several readers, those on which they disagreed, and "
        f"those that this left unlabelled: {counts}.",
    )


def _shown(count: int) -> str:
    """Word a count for a report, which gives none that could point to a patient."""
    return f"under {SMALLEST_GROUP}" if 0 < count < SMALLEST_GROUP else str(count)
