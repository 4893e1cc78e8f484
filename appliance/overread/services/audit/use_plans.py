"""Writes the short plan that starts from a use, for the command and the form alike."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path

from overread.battery.uses.criteria import MOST_UNNAMED
from overread.battery.uses.limits import limits_of, require_known_limits
from overread.core.errors import PlanError, join_names
from overread.core.plan import Plan
from overread.core.plan_format import FORMAT, parse_plan
from overread.core.selection import select
from overread.core.threshold import Target, Threshold
from overread.services.audit import plans
from overread.services.audit.plans import as_toml
from overread.services.audit.settings_files import text_of
from overread.vault.store import Vault


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a user chose, in the flags of `plan new` or in the form.

    Attributes:
        prevalence: Each is `finding=share`, or a share alone, in the order of the findings.
        threshold: A probability, or `sensitivity=share`.
    """

    uses: Sequence[str]
    findings: Sequence[str] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    prevalence: Sequence[str] = ()
    threshold: str = ""
    intended_use: str = ""
    adopted: bool = False


def build_plan(vault: Vault, cohort: str, choices: Choices) -> Plan:
    """Return a plan that states every limit of its uses, or refuse one that could not run."""
    whole = plans.cohort_to_plan_for(vault, cohort)
    asked = parse_plan({"uses": choices.uses, "findings": choices.findings})
    has_a_question_set = any(not item.finding for item in whole.items)
    few = len(whole.findings) <= MOST_UNNAMED and not has_a_question_set
    named = asked.findings or (whole.findings if few else ())
    usual = {name: each.default for name, each in limits_of(asked.uses).items() if each.default}
    plan = parse_plan(
        {
            "uses": asked.uses,
            "intended_use": choices.intended_use,
            "findings": named,
            "primary_findings": named,
            "limits": {**usual, **choices.limits},
            "prevalence": _prevalence(choices.prevalence, named),
            "threshold": _threshold(choices.threshold),
            "adopted": choices.adopted,
        }
    )
    require_known_limits(plan)
    plans.with_uses(plan, select(whole, plan), takes_questions=True)
    return plan


def as_text(plan: Plan) -> str:
    """Return the file of a plan that `build_plan` made."""
    known = limits_of(plan.uses)
    lines = [
        "# An overread plan. `overread plan check` lists the criteria that it makes.",
        f"format = {FORMAT}",
        f"uses = {as_toml(plan.uses)}",
        f"intended_use = {as_toml(plan.intended_use)}",
    ]
    if plan.findings:
        lines.append(f"findings = {as_toml(plan.findings)}")
        lines.append(f"primary_findings = {as_toml(plan.primary_findings)}")
    if isinstance(plan.threshold, Target):
        lines.append(f"threshold = {{ sensitivity = {plan.threshold.sensitivity} }}")
    elif isinstance(plan.threshold, float):
        lines.append(f"threshold = {plan.threshold}")
    lines += [
        "",
        "# The limits began as examples, which no clinician chose. Until adopted, nothing passes.",
        f"adopted = {as_toml(plan.adopted)}",
        "",
        "[limits]",
    ]
    for name in (name for name in known if name in plan.limits):
        stated = f"{name} = {plan.limits[name]}"
        lines.append(f"{stated:26}  # {known[name].bound}: {known[name].meaning}")
    if plan.findings or plan.prevalence:
        lines += ["", "[prevalence]  # among all your patients, not in the cohort"]
        lines += [f"{as_toml(name)} = {share}" for name, share in plan.prevalence.items()]
        lines += [f"# {as_toml(n)} = 0.05" for n in plan.findings if n not in plan.prevalence]
    return "\n".join([*lines, ""])


def as_built(file: Path) -> Plan | None:
    """Return a file's plan if `as_text` would write just that, so that a form can lose nothing."""
    with suppress(PlanError):
        plan = plans.read_plan(file)
        is_plain = plan.uses and plan.findings == plan.primary_findings
        if is_plain and as_text(plan) == text_of(file, "plan"):
            return plan
    return None


def positive_patients(vault: Vault, cohort: str) -> dict[str, int | None]:
    """Return a cohort's findings, the commonest first. They have no count until it has images."""
    whole = plans.cohort_to_plan_for(vault, cohort)
    if plans.awaits_images(vault, cohort):
        return dict.fromkeys(whole.findings)
    positive = {(item.finding, item.patient) for item in whole.items if item.gold == "yes"}
    counts = Counter(finding for finding, _ in positive)
    return {name: counts[name] for name in sorted(whole.findings, key=lambda n: -counts[n])}


def share_in(text: str, what: str) -> float:
    """Return a share that is written as 0.8 or as 80%."""
    number = text.strip()
    with suppress(InvalidOperation):
        share = Decimal(number.removesuffix("%")).scaleb(-2 if number.endswith("%") else 0)
        if 0 < share < 1:
            return float(share)
    raise PlanError(
        f"{what} is not a share between 0 and 100%.",
        remedy="Write a percentage with its sign, such as 80%, or a fraction, such as 0.8.",
    )


def as_percentage(share: float) -> str:
    return f"{Decimal(str(share)).scaleb(2):f}%"


def named_shares(entries: Iterable[str], what: str) -> dict[str, float]:
    """Return the shares of entries such as `sensitivity=85%`."""
    found = {}
    for name, equals, share in (entry.rpartition("=") for entry in entries):
        if not (equals and (name := name.strip())) or name in found:
            raise PlanError(
                f"Each {what} needs a name, and only one value.",
                remedy="Write each as NAME=SHARE, with commas between.",
            )
        found[name] = share_in(share, f"The {what} of {name}")
    return found


def _prevalence(entries: Sequence[str], findings: Sequence[str]) -> dict[str, float]:
    if any("=" in entry for entry in entries) or not entries:
        return named_shares(entries, "prevalence")
    if len(entries) != len(findings):
        raise PlanError(
            f"The prevalences do not match the findings, which are: {join_names(findings)}.",
            remedy="Give one for each finding, in their order, or write each as FINDING=2%.",
        )
    shares = (share_in(entry, "The prevalence") for entry in entries)
    return dict(zip(findings, shares, strict=True))


def threshold_in_words(plan: Plan) -> str:
    """Return a threshold that is the same for every finding, as `Choices` takes it."""
    if isinstance(plan.threshold, Target):
        return f"sensitivity={as_percentage(plan.threshold.sensitivity)}"
    return str(plan.threshold) if isinstance(plan.threshold, float) else ""


def parse_threshold(text: str) -> Threshold | None:
    """Read a threshold as a flag gives it: a probability, or `sensitivity=share`."""
    return parse_plan({"threshold": _threshold(text)}).threshold


def _threshold(text: str) -> float | dict[str, float] | None:
    if "=" not in text:
        return share_in(text, "The threshold") if text else None
    if (target := named_shares([text], "threshold")).keys() != {"sensitivity"}:
        raise PlanError("The threshold is not valid.", remedy="Give 0.3, or sensitivity=90%.")
    return target
