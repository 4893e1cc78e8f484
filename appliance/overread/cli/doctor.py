"""The command that says what this machine can run."""

import click

from overread.cli.options import json_option
from overread.cli.output import emit, print_line
from overread.services.doctor import examine
from overread.services.folders import Folders
from overread.services.models.routes import Routes, routes_of


@click.command()
@click.argument("weights", required=False)
@json_option
def doctor(weights: str | None, as_json: bool) -> None:
    """Check the GPU, runtimes, disks and models, and say which models fit. Needs no passphrase.

    With WEIGHTS, a folder or a fetched model's name, it says by which routes that model can be
    audited, and what each needs.

    Example: overread doctor
    """
    if weights is not None:
        return _show_routes(routes_of(Folders.from_environment(), weights), as_json)
    checks = examine(Folders.from_environment())
    if as_json:
        ok = all(check.status != "problem" for check in checks)
        return emit({"ok": ok, "checks": checks})
    width = max(len(check.topic) for check in checks)
    for check in checks:
        print_line(f"{check.status.upper():8} {check.topic:{width}}  {check.detail}")
        if check.remedy:
            print_line(f"{'':{width + 10}} {check.remedy}")
    print_line("\nGPU memory needs are calculated from each model's dimensions, not measured.")


def _show_routes(found: Routes, as_json: bool) -> None:
    if as_json:
        return emit(found)
    packed = f", quantised with {found.quantisation}" if found.quantisation else ""
    print_line(f"Architecture: {found.architecture}{packed}")
    for route in found.routes:
        default = " This is what `audit` takes." if route.name == found.default else ""
        print_line(f"\n{route.status.upper():8} {route.name:9} {route.detail}{default}")
        for line in filter(None, [*route.needs, route.command]):
            print_line(f"{'':18} {line}")
    print_line(
        "\nNo weights were loaded. An audit needs more memory than they take, and checks parity."
    )
