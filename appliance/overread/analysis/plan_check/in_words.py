"""A plan's check in words, the same on the command line and in the terminal UI."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from overread.analysis import formatting
from overread.analysis.overview.words import first_few
from overread.analysis.plan_check.chances import GOOD
from overread.analysis.plan_check.record import Decidable, PlanCheck, Prospect
from overread.battery.registry import metrics

COLUMNS = ("Decidable", "Limit", "Patients", "Chance", "Grades")


def summary(check: PlanCheck) -> str:
    counts, total = Counter(each.decidable for each in check.criteria), len(check.criteria)
    if not total:
        return "The plan has no criteria."
    parts = [f"{counts[Decidable.YES]} of {total} criteria can be decided"]
    parts += [f"{counts[Decidable.DOUBTFUL]} only with luck"] * bool(counts[Decidable.DOUBTFUL])
    parts += [f"{counts[Decidable.NO]} cannot"] * bool(counts[Decidable.NO])
    return ", ".join(parts) + ("." if can_pass(check) else ". No model can pass this plan.")


def can_pass(check: PlanCheck) -> bool:
    is_barred = any(each.decidable is Decidable.NO for each in check.uses) or any(
        each.example or each.decidable is Decidable.NO for each in check.criteria
    )
    return bool(check.criteria) and not is_barred


def heading(check: PlanCheck) -> Iterator[tuple[str, str]]:
    if check.plan.uses:
        yield "Uses", ", ".join(use.phrase for use in check.plan.uses)
    yield "Model", check.route.model
    yield "Judge", check.route.judge
    yield from check.pairs.facts() if check.pairs else ()


def cells(prospect: Prospect) -> tuple[str, str, str, str, str]:
    limit = formatting.limit_line(prospect.criterion, metrics()[prospect.metric])
    chance, grades = prospect.chance, "-"
    if found := prospect.grades:
        grades = f"0-{found.replies}" if found.if_prose and found.replies else str(found.replies)
    return (
        prospect.decidable.value,
        limit,
        "-" if prospect.patients is None else str(prospect.patients),
        "-" if chance is None else ">99%" if chance > 0.99 else f"{chance:.0%}",
        grades,
    )


def legend(check: PlanCheck) -> str:
    grades = [each.grades for each in check.criteria if each.grades]
    said = [f"Chance: that a model which is right {GOOD:.0%} of the time passes."]
    if any(each.replies for each in grades):
        said.append(
            "Grades: about how many replies a clinician must then grade. Criteria share their "
            "grades, and like replies are graded once."
        )
    if any(each.if_prose for each in grades):
        said.append("A bare yes or no needs none.")
    if labels := max((each.labels for each in grades), default=0):
        said.append(f"About {labels} labels that were read from reports must be graded too.")
    return " ".join(said)


def hindrances(check: PlanCheck) -> Iterator[str]:
    """Yield what stands in the way and its remedy, once for all the criteria that share it."""
    for use in check.uses:
        if use.reason:
            yield f"The model cannot pass for {use.use.phrase}, as {use.reason}. {use.remedy}"
    shared = defaultdict(list)
    for each in check.criteria:
        if each.reason:
            shared[each.reason, each.remedy].append(formatting.criterion_name(each.criterion))
    for (reason, remedy), names in shared.items():
        yield f"{first_few(names, '; '.join)}: {reason}. {remedy}"


def other_warnings(check: PlanCheck) -> list[str]:
    """Return the warnings that `hindrances` does not give already."""
    said = [f"{formatting.criterion_name(e.criterion)}: " for e in check.criteria if e.reason]
    said += [f"The model cannot pass for {e.use.phrase}" for e in check.uses if e.reason]
    return [each for each in check.warnings if not each.startswith(tuple(said))]
