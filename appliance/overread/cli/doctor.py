"""The command that says what this machine can run."""

from dataclasses import asdict

import click

from overread.cli.options import json_option
from overread.cli.output import emit, print_line
from overread.services.doctor import examine
from overread.services.folders import Folders


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the GPU, runtimes, disks and models, and say which models fit. Needs no passphrase.

    Example: overread doctor
    """
    checks = examine(Folders.from_environment())
    if as_json:
        ok = all(check.status != "problem" for check in checks)
        return emit({"ok": ok, "checks": list(map(asdict, checks))})
    width = max(len(check.topic) for check in checks)
    for check in checks:
        print_line(f"{check.status.upper():8} {check.topic:{width}}  {check.detail}")
        if check.remedy:
            print_line(f"{'':{width + 10}} {check.remedy}")
    print_line("\nGPU memory needs are calculated from the weights' size, not measured.")
