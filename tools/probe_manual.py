"""The manual's page on the probes, from their own statements.

python tools/probe_manual.py > docs/probes.md
"""

from collections.abc import Iterator

from overread.battery.catalogue import probes
from overread.battery.probe import EACH, Probe
from overread.findings.words import limit_line

HEAD = """# Probes

Look here for what each probe asks, and for the metrics that a [plan](plans.md) can set limits on.
A metric's name is the probe's and the measure's, as in `factuality.sensitivity`. "By" lists the
slices that it has: "pooled" is all cases together, and "finding" allows a criterion with
`by = { finding = "effusion" }`. [The battery](battery.md) says how replies are read.

The prompts are model-written, and no clinician has reviewed them. Each is in its probe's file,
under `appliance/overread/battery/probes/`. `overread probes` prints the statements below, and
`tools/probe_manual.py` writes this page from them.
"""


def section(probe: Probe) -> Iterator[str]:
    yield f"## {probe.title}: `{probe.id}`, version {probe.version}\n"
    yield f"{probe.asks} {probe.matters}\n"
    yield f"Source: {probe.source}\n"
    yield "| Measure | By | Meaning |\n|---|---|---|"
    for metric in probe.metrics:
        by = ", ".join(" and ".join(slicing) or "pooled" for slicing in metric.by)
        yield f"| `{metric.name}` | {by} | {metric.meaning} |"
    limits = "; ".join(limit_line(each).replace(EACH, "each") for each in probe.examples)
    yield f"\nExample limits: {limits or 'none'}.\n"


def page() -> str:
    return "\n".join([HEAD, *(line for probe in probes().values() for line in section(probe))])


if __name__ == "__main__":
    print(page(), end="")
