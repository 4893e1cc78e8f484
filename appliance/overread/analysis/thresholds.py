"""What a run's thresholds mean for its criteria, and how they are put in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from overread.analysis.operating_points import percent, planned_points
from overread.battery.probe import Probe, Setup
from overread.battery.registry import probes
from overread.core.definitions import probe_of
from overread.core.errors import join_names
from overread.core.plan import Criterion
from overread.core.run import Run
from overread.core.threshold import ROC, OperatingPoint, Patients, rule_for

ONLY_AT_THE_THRESHOLD = "The figures hold only if the model is deployed at that threshold."


def is_governed(probe: str) -> bool:
    """Say whether a probe reads the answers about findings at the plan's threshold."""
    return probe in probes() and probes()[probe].heeds_threshold


def why_undecided(
    points: Iterable[OperatingPoint], metric: str, by: Mapping[str, str]
) -> str | None:
    """Say why a figure can neither pass nor fail, if it needs a threshold that is lacking."""
    if not is_governed(probe_of(metric)):
        return None
    needed = (each for each in points if by.get("finding", each.finding) == each.finding)
    return next((_lack(each) for each in needed if each.why_not), None)


def bars_every_pass(points: Iterable[OperatingPoint]) -> str | None:
    """Say why nothing can pass, if none of the plan's thresholds could be applied."""
    listed = list(points)
    return _lack(listed[0]) if listed and all(each.why_not for each in listed) else None


def obstacle_to(criterion: Criterion, setup: Setup) -> str | None:
    """Say, before any audit, why a criterion cannot pass for want of a threshold.

    `setup` is the whole run's, and not a probe's own.
    """
    points = list(planned_points(setup))
    return why_undecided(points, criterion.metric, criterion.by) or bars_every_pass(points)


def warnings(points: Iterable[OperatingPoint]) -> Iterator[str]:
    """Yield a sentence for each reason for which some thresholds are lacking."""
    lacking: dict[str, list[str]] = {}
    for each in points:
        if each.why_not:
            lacking.setdefault(each.why_not, []).append(each.finding)
    for why, findings in lacking.items():
        yield (
            f"No threshold can be used for {join_names(findings)}: {why}. No limit that needs it "
            "can pass or fail."
        )


def remarks(probe: Probe, setup: Setup) -> Iterator[str]:
    """Yield what a reader must know of how a probe stands to the plan's threshold."""
    plan, items = setup.plan, setup.cohort.items
    if not (points := list(planned_points(setup))):
        return
    is_picked = any(each.target for each in points)
    if probe.id == ROC:
        if is_picked:
            yield "It uses all the patients, with those on whom a threshold is picked."
    elif not probe.heeds_threshold:
        yield "It takes the model's own answers, and does not use the plan's threshold."
    else:
        yield "Its answers about findings are read at the plan's threshold."
        if is_picked:
            yield "It leaves out the patients on whom a finding's threshold is picked."
        if own := {i.finding for i in items if rule_for(plan.threshold, i.finding) is None}:
            named = join_names({name or "the question set" for name in own})
            yield (
                f"There is none for {named}, where the model's own answers stand. A figure over "
                "all questions counts both."
            )


def cautions(run: Run) -> Iterator[str]:
    points = run.stats.thresholds
    if used := [each for each in points if not each.why_not]:
        titles = [probes()[name].title for name in run.spec.probes if is_governed(name)]
        others = any(name != ROC and not is_governed(name) for name in run.spec.probes)
        governs = f"It governs: {', '.join(titles) or 'no probe of this run'}."
        yield (
            "A finding counts as flagged where its probability reaches a threshold: "
            f"{in_brief(used)}. {ONLY_AT_THE_THRESHOLD} {governs}"
            + (" The other probes take the model's own answers." if others else "")
        )
    yield from warnings(points)


def in_brief(points: Iterable[OperatingPoint], most: int | None = None) -> str:
    """Return the thresholds with their findings, as in "0.3 for effusion, mass"."""
    listed, findings = list(points), dict[str, list[str]]()
    if most and len(listed) > most and len(set(map(number, listed))) == 1:
        return f"{number(listed[0])} for {len(listed)} findings"
    for each in listed[:most]:
        findings.setdefault(number(each), []).append(each.finding)
    named = [f"{value} for {', '.join(names)}" for value, names in findings.items()]
    more = len(listed) - len(listed[:most])
    return "; ".join([*named, *[f"and {more} more"] * bool(more)])


def lack_in_brief(lacking: Sequence[OperatingPoint]) -> str:
    """Say in a sentence why the first of these thresholds is lacking, and how many others are."""
    more = f" Others lack one too: {len(lacking) - 1}." if len(lacking) > 1 else ""
    return f"T{_lack(lacking[0])[1:]}.{more}"


def unlike(first: Run, second: Run) -> Iterator[str]:
    """Yield what a reader must know of the thresholds of two runs that are compared."""
    runs = first, second
    if not any(run.stats.thresholds for run in runs):
        return
    ours, theirs = (in_brief(run.stats.thresholds) or "the model's own answers" for run in runs)
    if ours == theirs:
        yield f"Both runs are read at a threshold: {ours}."
    else:
        yield (
            f"The runs are read at different thresholds, which trades sensitivity for specificity "
            f"by itself. {first.id} has {ours}, and {second.id} has {theirs}. The AUROC does not "
            "depend on a threshold."
        )
    if any(each.target for run in runs for each in run.stats.thresholds):
        yield "Patients on whom either run picked a threshold are left out of what it governs."


def heading(run: Run) -> Iterator[tuple[str, str]]:
    """Yield the labelled lines that give a run's thresholds, and where each came from."""
    points = run.stats.thresholds
    lines = [
        f"{in_brief([each])}, picked for a sensitivity of {percent(each.target)}\n"
        f"  on {_patients(each.picked_on)},\n"
        f"  and judged on {_patients(each.judged_on, 'other ')}"
        for each in points
        if each.target and each.picked_on and each.judged_on and not each.why_not
    ]
    if fixed := [each for each in points if not each.target and not each.why_not]:
        lines.append(f"{in_brief(fixed)}, set in the plan")
    if lacking := [each for each in points if each.why_not]:
        lines.append(f"none could be used for {', '.join(each.finding for each in lacking)}")
    if lines:
        yield "Threshold", "\n".join(lines)


def number(point: OperatingPoint) -> str:
    """Return a threshold with all its digits, since a site must copy it."""
    return "none" if point.why_not else repr(point.threshold)


def _patients(counts: Patients, which: str = "") -> str:
    return f"{counts.patients:,} {which}patients ({counts.with_finding:,} with the finding)"


def _lack(point: OperatingPoint) -> str:
    why = (point.why_not or "").partition(". ")[0]
    return f"the plan sets a threshold for {point.finding}, and {why}"
