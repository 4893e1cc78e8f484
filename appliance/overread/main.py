"""The entry point: seal the process before any library that could phone home is imported."""

from overread import sandbox


def main() -> None:
    sandbox.silence()

    from overread.cli import cli

    cli(prog_name="overread")
