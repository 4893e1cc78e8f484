"""The command that demonstrates a whole audit on synthetic studies."""

from pathlib import Path

import click

from overread import sandbox
from overread.cli.output import paragraph, print_line, print_notice, show_step
from overread.services import demo as demo_site


@click.command()
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default="overread-demo",
    show_default=True,
    help="The demo's own site folder.",
)
@click.option(
    "--studies",
    type=click.IntRange(1, 10_000),
    default=48,
    show_default=True,
    help="How many synthetic studies to make.",
)
@click.option(
    "--sample",
    type=click.IntRange(1, 10_000),
    default=3,
    show_default=True,
    help="How many of them each costly probe uses.",
)
def demo(home: Path, studies: int, sample: int) -> None:
    """Audit a small real model on synthetic studies, from download to signed report.

    Example: overread demo
    """
    paragraph(
        "This demo uses SYNTHETIC studies: drawings with planted findings, of no real patient. "
        "The model is real, small and not a medical one, so expect it to do badly."
    )
    show_step(1, "Fetch the judge and the model, unless they are here, and give up the network")
    folders = demo_site.claim(home)
    if code := demo_site.fetch(folders):
        raise click.exceptions.Exit(code)
    sandbox.enter(cuda=True, warn=print_notice)
    print_line(
        f"The site folder is {home}, and the network seal's level is {sandbox.reached().level}."
    )
    # Imported only now, since it imports NumPy, whose threads would keep this process from entering
    # the sandbox.
    from overread.cli.demo_steps import run_steps

    run_steps(folders, studies, sample)
