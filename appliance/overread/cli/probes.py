"""The command that describes the battery."""

import click

from overread.battery import registry
from overread.cli.options import json_option
from overread.cli.output import emit, paragraph, print_line, table
from overread.core.definitions import ProbeDefinition

_STATED = ("id", "version", "title", "asks", "matters", "alters", "altered", "source")


@click.command()
@json_option
def probes(as_json: bool) -> None:
    """Describe each probe, with the metrics that a plan can set limits on.

    Example: overread probes
    """
    if as_json:
        emit({"probes": [_described(probe) for probe in registry.probes().values()]})
        return
    for probe in registry.probes().values():
        paragraph(f"{probe.title} ({probe.id}, version {probe.version})", "bold")
        paragraph(f"{probe.statement}\nSource: {probe.source}\n")
        rows = (
            (name, ", ".join("+".join(by) or "pooled" for by in metric.by), metric.meaning)
            for name, metric in probe.metric_ids().items()
        )
        table(("Metric", "By", "Meaning"), rows, left=3)
        print_line()


def _described(probe: ProbeDefinition) -> dict[str, object]:
    metrics = [
        {"id": name, "label": metric.label, "meaning": metric.meaning, "by": metric.by}
        for name, metric in probe.metric_ids().items()
    ]
    return {**{key: getattr(probe, key) for key in _STATED}, "metrics": metrics}
