"""The entry point. It turns off telemetry before any library that could send some is imported."""

from overread import sandbox


def main() -> None:
    sandbox.silence()

    from overread.cli import cli

    cli(prog_name="overread")
