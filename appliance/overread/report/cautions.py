"""The cautions that bear on the verdict, each in a line for page 1."""

from collections.abc import Iterator, Mapping
from typing import Any

from overread.analysis.cohort_cautions import cautions_about
from overread.analysis.results import Results
from overread.core.run import RunSpec


def on_page_1(report: Mapping[str, Any], results: Results) -> Iterator[dict[str, str]]:
    """Give each as a `fact`, which is set in bold, and its `effect`."""
    for fact, effect in (*_of_the_run(report, results), *_of_the_cohort(report, results.run.spec)):
        yield {"fact": fact, "effect": effect}


def _of_the_run(report: Mapping[str, Any], results: Results) -> Iterator[tuple[str, str]]:
    if report["method"]["superseded"]:
        yield (
            "An earlier version made this run, by a method that has since been corrected.",
            "Its verdict may be wrong. Rescore it before relying on it.",
        )
    if not report["fixed_in_advance"]:
        yield (
            "The plan was amended after the replies were known.",
            "Confirm the result on other studies.",
        )
    if unread := [(figure.id, figure.by) for figure in results.unread]:
        undecided = sum((each["metric"], each["by"]) in unread for each in report["criteria"])
        limits = f"{undecided} limit{'s' * (undecided != 1)} could not be decided"
        yield (
            "The audit failed to get or read some replies, so "
            + (f"{limits}." if undecided else "some figures cannot be relied on."),
            "They were cut off at the token limit, failed, could not be judged or had no usable "
            "probabilities. They count as missing, and are not held against the model.",
        )
    if report["judge"].get("on_this_machine") is False:
        yield (
            "The judge ran on another host.",
            "The replies, and any report text that it compared them with, left this machine.",
        )


def _of_the_cohort(report: Mapping[str, Any], run_spec: RunSpec) -> Iterator[tuple[str, str]]:
    """A caution about some probes alone is here if they have limits, or their table is."""
    on_the_page = {"factuality", *(each["metric"].partition(".")[0] for each in report["criteria"])}
    for caution in cautions_about(run_spec.cohort, run_spec.plan, run_spec.probes):
        if not caution.probes or on_the_page.intersection(caution.probes):
            yield caution.fact, caution.effect
