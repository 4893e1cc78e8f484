"""The entry point: seal the process before any library that could phone home is imported."""

from overread import seal


def main() -> None:
    seal.silence()

    from overread.cli import cli

    cli(prog_name="overread")
