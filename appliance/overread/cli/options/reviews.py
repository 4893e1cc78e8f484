"""The options that the subcommands of `review` share."""

import click

from overread.cli.options import names

run_argument = click.argument("run", required=False)
tasks_option = click.option(
    "--tasks",
    metavar="A,B",
    callback=lambda *given: names(*given) or (),
    help="Only these tasks, such as reading or label.",
)
reviewer_option = click.option(
    "--for", "reviewer", metavar="NAME", help="A clinician who grades offline. Default: you."
)
