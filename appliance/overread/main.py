"""The entry point. It turns off telemetry before any library that could send some is imported."""

from overread import sandbox


def main() -> None:
    sandbox.silence()

    from overread.cli import cli
    from overread.cli.failure import explain_stray_errors

    explain_stray_errors()
    cli(prog_name="overread")
