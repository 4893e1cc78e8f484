"""The command that prints the built-in questions."""

import click

from overread.ingest.sheets.wording import built_in_text


@click.command()
def wording() -> None:
    """Print the built-in questions, to read or to edit for `ingest --wording`.

    Example: overread wording > wording.toml
    """
    click.echo(built_in_text(), nl=False)
