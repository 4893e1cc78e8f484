"""The command that describes the battery."""

import click

from overread.battery import registry
from overread.cli.output import paragraph, print_line, table


@click.command()
def probes() -> None:
    """Describe each probe, with the metrics that a plan can set limits on.

    Example: overread probes
    """
    for probe in registry.probes().values():
        paragraph(f"{probe.title} ({probe.id}, version {probe.version})", "bold")
        paragraph(f"{probe.asks} {probe.matters}\nSource: {probe.source}\n")
        rows = (
            (name, ", ".join("+".join(by) or "pooled" for by in metric.by), metric.meaning)
            for name, metric in probe.metric_ids().items()
        )
        table(("Metric", "By", "Meaning"), rows, left=3)
        print_line()
