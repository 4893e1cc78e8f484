"""This module checks and words what a person means by signing."""

from dataclasses import dataclass
from datetime import date

from overread.core.errors import OverreadError
from overread.core.text import printable
from overread.report.signed_report import Heading, MonitoringHeading, Signature

CONDITIONAL = "approved with conditions"
MEANINGS = ("reviewed", "approved", CONDITIONAL, "rejected")
OF_MONITORING = ("reviewed",)
MOST_CONDITIONS, LONGEST_CONDITION = 20, 500
LONGEST_REASON = 1000


@dataclass(frozen=True, slots=True)
class Attestation:
    """The meaning of a signature. `review_date` is when the decision is due for review."""

    meaning: str
    conditions: tuple[str, ...]
    review_date: str | None
    reason: str | None


def attest(
    meaning: str,
    conditions: tuple[str, ...] = (),
    review_date: str | None = None,
    why: str | None = None,
    *,
    today: str,
) -> Attestation:
    """Check what a signer typed, and return it in one spelling."""
    meaning = " ".join(meaning.lower().replace("-", " ").replace("_", " ").split())
    if meaning not in MEANINGS:
        raise OverreadError(
            f"A signature cannot mean {meaning!r}.", remedy=f"Choose from: {', '.join(MEANINGS)}."
        )
    conditions = tuple(printable(" ".join(text.split())) for text in conditions if text.strip())
    if len(conditions) > MOST_CONDITIONS or any(len(c) > LONGEST_CONDITION for c in conditions):
        raise OverreadError(
            "The conditions are too long.",
            remedy=f"Give up to {MOST_CONDITIONS}, of up to {LONGEST_CONDITION} characters each.",
        )
    if conditions and meaning == "approved":
        raise OverreadError(
            "A plain approval has no conditions.", remedy="Give --meaning approved-with-conditions."
        )
    why = as_reason(why or "")
    if len(why) > LONGEST_REASON:
        raise OverreadError(
            "The reason is too long.", remedy=f"Give up to {LONGEST_REASON:,} characters."
        )
    day = _parse_review_date(review_date, today) if review_date else None
    return Attestation(meaning, conditions, day, why or None)


def meanings_for(heading: Heading) -> tuple[str, ...]:
    """Return what a signature on this report may mean. Monitoring never approves a model."""
    if isinstance(heading, MonitoringHeading):
        return OF_MONITORING
    return meanings_for_a_run(heading.monitors)


def meanings_for_a_run(monitors: str | None) -> tuple[str, ...]:
    return ("reviewed", "rejected") if monitors else MEANINGS


def check_meaning(meaning: str, heading: Heading) -> None:
    if meaning in meanings_for(heading):
        return
    if isinstance(heading, MonitoringHeading):
        cause, baseline = f"A monitoring report cannot be signed as {meaning}", heading.run
    else:
        cause = f"Run {heading.run} only monitors a period, so it cannot be approved"
        baseline = heading.monitors or ""
    raise OverreadError(
        f"{cause}: monitoring can show that a limit is broken, and never that it is met.",
        remedy="Sign it as reviewed, and give what you decide as the reason. An approval is given "
        f"or withdrawn on the report of the baseline, run {baseline}.",
    )


def as_reason(text: str) -> str:
    """Return a reason on one line. Text with no letter or digit in it is no reason."""
    return printable(" ".join(text.split())) if any(map(str.isalnum, text)) else ""


def needs_a_reason(meaning: str, verdict: str) -> bool:
    """Say whether a signature approves a run that did not pass."""
    return meaning.startswith("approved") and verdict != "pass"


def reason(signature: Signature) -> str:
    """Return a signature's statement as one line, which a PDF reader shows beside it.

    Every release checks this line, so it leaves out the signer's own reason, which the manifest
    covers and page 1 prints.
    """
    parts = [signature.meaning.capitalize()]
    parts += (f"Condition: {condition.rstrip('.')}" for condition in signature.conditions)
    if signature.review_date:
        parts.append(f"Review by {signature.review_date}")
    log = signature.audit_log
    parts.append(f"Audit log: {log.length} entries, head {log.head}")
    return ". ".join(parts)


def _parse_review_date(text: str, today: str) -> str:
    try:
        day = date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise OverreadError(
            "The review date is not a date.", remedy="Write it as YYYY-MM-DD."
        ) from None
    if day < today:
        raise OverreadError(
            f"The review date has passed: today is {today} by this machine's clock.",
            remedy="Give a later day.",
        )
    return day
