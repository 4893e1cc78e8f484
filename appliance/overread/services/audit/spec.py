"""What a user asks of an audit. The command, the UI and the tests all build one of these."""

from pathlib import Path
from typing import Literal

from overread.core.choices import JudgeChoice, ModelChoice
from overread.core.plan import Plan
from overread.core.records import Record
from overread.core.threshold import Threshold


class PlanOverrides(Record):
    """Settings that override the plan's own. Each has the name of its flag."""

    probes: list[str] | None = None
    findings: list[str] | None = None
    limit: int | None = None
    sample: int | None = None
    seed: int | None = None
    out_of_scope: str | None = None
    pairs: Literal["own", "union"] | None = None
    pair_encoder: str | None = None
    amendment: str | None = None
    closed_tokens: int | None = None
    open_tokens: int | None = None
    profile: str | None = None
    threshold: Threshold | None = None
    attacks: str | None = None

    def as_settings(self) -> dict[str, object]:
        """Return the overrides that were given, as a plan file would hold them."""
        settings = self.model_dump(exclude_none=True, exclude={"sample", "pairs", "pair_encoder"})
        if self.threshold is not None:  # as a table, it would be merged with the plan's
            settings["threshold"] = self.threshold
        if self.sample is not None:
            settings["samples"] = {"default": self.sample}
        if self.pairs is not None:
            settings.setdefault("pairs", {})["union"] = self.pairs == "union"
        if self.pair_encoder is not None:
            settings.setdefault("pairs", {})["encoder"] = self.pair_encoder
        return settings


class AuditSpec(Record):
    """A new run, or one that resumes or rescores an earlier run.

    Attributes:
        plan: A plan, or its file. With neither, a new run has the example limits, and any other
            keeps the earlier run's plan.
        reports: A file or a folder of drafted reports, which take the place of a model.
        saw_priors: The product that drafted them was given each patient's prior studies.
        relabel: A rescored run takes the labels that reviewers have corrected since.
        monitors: The baseline whose plan a new run takes, to monitor a later period.
        month: That run takes only the studies of this month, as in 2026-03.
        replaces: A monitoring run whose period it audits again.
    """

    cohort: str | None = None
    plan: Path | Plan | None = None
    overrides: PlanOverrides = PlanOverrides()
    model: ModelChoice = ModelChoice()
    reports: Path | None = None
    saw_priors: bool = False
    judge: JudgeChoice = JudgeChoice()
    resume: str | None = None
    rescore: str | None = None
    relabel: bool = False
    monitors: str | None = None
    month: str | None = None
    replaces: str | None = None
