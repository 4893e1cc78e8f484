"""The commands that monitor a model after rollout."""

from pathlib import Path
from typing import Any

import click

from overread.analysis.monitoring import sentences
from overread.analysis.monitoring.record import Monitoring, Status
from overread.cli.options import FILE, json_option, named_user, secret, user_option
from overread.cli.options.signing import checked_statement, statement_options
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line, print_notice, print_warnings, show_progress
from overread.cli.output.monitoring import show_monitoring
from overread.cli.output.reports import show_signed, verify_command
from overread.core.errors import CheckFailed
from overread.services.folders import Folders
from overread.services.monitoring import monthly
from overread.services.monitoring.schedule import read_schedule
from overread.services.monitoring.viewing import view_monitoring
from overread.services.reports import signatures, signer_text
from overread.vault import store

_FAILS_ON = {"alarm": {Status.ALARM}, "insufficient": {Status.ALARM, Status.INSUFFICIENT}}


@click.command()
@click.argument("baseline")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option(
    "--fail-on",
    type=click.Choice(list(_FAILS_ON)),
    help="Exit 1 on this status or a worse one; `insufficient` includes an alarm.",
)
@click.option(
    "--out", type=click.Path(path_type=Path), help="Sign a report, into this new or empty folder."
)
@statement_options
@user_option
@json_option
def monitor(
    baseline: str,
    runs: tuple[str, ...],
    fail_on: str | None,
    out: Path | None,
    as_json: bool,
    **statement: Any,
) -> None:
    """Hold later periods to a baseline's limits, and raise an alarm if one is shown broken.

    Each RUN is one period. With none, it takes every run made by `audit --monitors BASELINE`.

    Example: overread monitor r-0001 r-0002 r-0003 --fail-on alarm
    """
    if any(statement.values()) and not out:
        raise click.UsageError("A signer's statement and certificate need --out.")
    stated = checked_statement(signatures.Signing("reviewed", **statement))
    vault = unlock_vault()
    with show_progress() as progress:
        found = view_monitoring(vault, baseline, runs, progress)
    signed = signatures.write_monitoring(vault, found, out, stated) if out else None
    _show(found, as_json)
    if signed and as_json:
        print_warnings(*signer_text.clock_lines(signed))
    elif signed:
        print_line()
        show_signed(signed)
    if signed and out:
        print_notice(f"To check the report: {verify_command(signed, out)}")
    _fail_on(fail_on, found, "The criteria and the next steps say why, and what to do.")


@click.command("monitor-month")
@click.argument("schedule", type=FILE)
@click.option("--month", metavar="YYYY-MM", help="Default: last month, and any that were missed.")
@user_option
@json_option
def monitor_month(schedule: Path, month: str | None, as_json: bool) -> None:
    """Take in a month's studies, audit them, and monitor all the periods. It signs nothing.

    SCHEDULE is a TOML file with each command's arguments. If it stops, the same command goes on.

    Example: overread monitor-month /etc/overread/chest.toml
    """
    settings, folders = read_schedule(schedule), Folders.from_environment()
    user = store.key_ring(folders.home).user(named_user())
    passphrase = secret(f"Passphrase for {user}")
    vault = store.unlock(folders.home, user, passphrase)
    click.get_current_context().call_on_close(vault.close)
    commands = monthly.commands_as(folders, user, passphrase)
    look = monthly.monitor_month(folders, vault, settings, month, commands, print_notice)
    found = look.monitoring
    _show(found, as_json)
    print_notice(f"{sentences.STATUS_WORDS[found.status]}. {sentences.headline(found)}")
    if found.drift_warnings:
        print_notice(f"Warnings of drift in the latest period: {len(found.drift_warnings)}.")
    print_notice(f"Wrote {look.file}, which is not signed.")
    _fail_on(settings.fail_on, found, f"`overread monitor {settings.baseline}` shows the periods.")


def _show(found: Monitoring, as_json: bool) -> None:
    if as_json:
        emit(found)
    else:
        show_monitoring(found)


def _fail_on(fail_on: str | None, found: Monitoring, remedy: str) -> None:
    if fail_on and found.status in _FAILS_ON[fail_on]:
        raise CheckFailed(f"The status is {found.status}.", remedy=remedy)
