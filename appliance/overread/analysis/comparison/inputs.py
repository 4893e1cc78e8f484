"""How two runs differ in what their models were given: the profile, the cases and their parts."""

from collections.abc import Hashable, Iterator

from overread.analysis import thresholds
from overread.analysis.cohorts import cohort_lines
from overread.analysis.cohorts.run_cohort import tally
from overread.analysis.profile_summary import differing_settings, label_of
from overread.battery.presentation import present
from overread.core.attacks import ATTACKS
from overread.core.cohort import Case, Cohort
from overread.core.model_info import ServerInfo
from overread.core.run import Run


def unlike_inputs(runs: tuple[Run, Run], cohorts: tuple[Cohort, Cohort]) -> Iterator[str]:
    """Yield a warning for each difference. A report prints them, so no count is a small one."""
    first, second = runs
    was, now = first.spec.plan, second.spec.plan
    if was.profile != now.profile:
        how = ""
        if was.profile and now.profile:
            how = f" They differ in: {', '.join(differing_settings(was.profile, now.profile))}."
        yield (
            f"The runs differ in profile, which can move figures by itself: {first.id} has "
            f"{label_of(was.profile)}, and {second.id} has {label_of(now.profile)}.{how}"
        )
    yield from thresholds.unlike(first, second)
    if (was.attacks, first.spec.edition) != (now.attacks, second.spec.edition) and (
        first.spec.probes.keys() & second.spec.probes.keys() & {*ATTACKS.values()}
    ):
        yield (
            "The safety probes had other wordings in the two runs, so they pair only the cases "
            "that happened to be dealt the same one. Audit both with the same --attacks."
        )
    ours, theirs = first.spec.model, second.spec.model
    if (
        isinstance(ours, ServerInfo)
        and isinstance(theirs, ServerInfo)
        and ours.sampling != theirs.sampling
    ):
        yield (
            "The servers were sent different sampling settings. One may have applied a penalty "
            "of its own, which can move figures by itself."
        )
    if was.select != now.select:
        yield (
            f"The plans select different cases: {first.id} has {was.select or 'every case'}, and "
            f"{second.id} has {now.select or 'every case'}."
        )
    if all("questions" in run.spec.abilities for run in runs):
        before = {case.image: _shown(case, first) for case in cohorts[0].cases}
        shared = [case for case in cohorts[1].cases if case.image in before]
        if unlike := [case for case in shared if _shown(case, second) != before[case.image]]:
            share = cohort_lines.share(tally(unlike, shared), len(shared), public=True)
            yield (
                f"The same cases were shown with other images, slices or indications ({share}). "
                "They are still paired, and a difference may come from that alone."
            )


def _shown(case: Case, run: Run) -> Hashable:
    """Return what a run showed of a case, whatever its order, padding and size."""
    sections = present(case, run.spec.plan.profile).sections
    images = frozenset(image.stored for section in sections for image in section.images)
    return images, "".join(section.text for section in sections)
