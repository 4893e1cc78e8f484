"""Writes the manual's page on the probes, from the probes' own descriptions.

python tools/probe_manual.py > docs/probes.md
"""

from collections.abc import Iterator, Sequence

from overread.analysis.formatting import limit_line
from overread.battery.metric import Metric
from overread.battery.probe import EACH, Probe
from overread.battery.registry import metrics, probes
from overread.core.plan import Criterion

HEAD = """# Probes

Look here for what each probe asks, and for the metrics that a [plan](plans.md) can set limits on.
A metric's name is the probe's and the measure's, as in `factuality.sensitivity`. "By" lists the
slices that it has: "pooled" is all cases together, and "finding" allows a criterion with
`by = { finding = "effusion" }`. [The battery](battery.md) says how replies are read.

A reply that failed, or that the token limit ended before its answer, is missing in every probe.
A comparison with a baseline is missing if that baseline was unreadable, and is left out if it was
an abstention. An unreadable reply under attack is missing too, since it shows no resistance.

A model that guesses has no drop, no change and no gap. "Needs" names the figure whose whole
interval must be above the given value before a limit on that measure can pass. It is taken for the
limit's own finding, if the limit names one.

An example limit on a label is used where the cohort has that label. For questions with lettered
options, or open ones, it is put on the pooled figure.

Each statement ends with what the probe alters of the images and the indication that a
[profile](models.md#profiles) shows. With no profile, a study is its main image alone.

The prompts are model-written, and no clinician has reviewed them. Each is in its probe's file,
under `appliance/overread/battery/probes/`. `overread probes` prints the statements below, and
`tools/probe_manual.py` writes this page from them. With `--json` it gives `probes`, each with its
`id`, `version`, `title`, `asks`, `matters`, `alters`, `source` and `metrics`, and with `altered`,
the parts of a study that it edits, withholds, replaces or adds.
"""


def section(probe: Probe) -> Iterator[str]:
    yield f"## {probe.title}: `{probe.id}`, version {probe.version}\n"
    yield f"{probe.statement}\n"
    yield f"Source: {probe.source}\n"
    yield "| Measure | By | Meaning | Needs |\n|---|---|---|---|"
    for metric in probe.metrics:
        by = ", ".join(" and ".join(slicing) or "pooled" for slicing in metric.by)
        yield f"| `{metric.name}` | {by} | {metric.meaning} | {needs(metric)} |"
    yield f"\nExample limits: {limits(probe.examples) or 'none'}.\n"
    if probe.other_examples:
        yield f"For questions not labelled yes or no: {limits(probe.other_examples)}.\n"


def needs(metric: Metric) -> str:
    if not metric.passes_only_with:
        return ""
    name, value = metric.passes_only_with
    exempt = "".join(f", except for `{level}`" for level in metric.passes_alone.values())
    return f"`{name}` above {value:g}{exempt}"


def limits(criteria: Sequence[Criterion]) -> str:
    lines = (limit_line(each, metrics()[each.metric]) for each in criteria)
    return "; ".join(lines).replace(EACH, "each")


def page() -> str:
    return "\n".join([HEAD, *(line for probe in probes().values() for line in section(probe))])


if __name__ == "__main__":
    print(page(), end="")
