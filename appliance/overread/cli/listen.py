"""This command receives studies from a PACS."""

import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Unpack

import click

from overread.cli.options import FILE, json_option, user_option
from overread.cli.options.cohorts import (
    ImageFlags,
    cohort_option,
    image_options,
    parse_filters,
    parse_rule,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line, print_notice
from overread.ingest.receiver import Caller, ReceiverAddress
from overread.sandbox import egress
from overread.services.cohorts.listen import listening


@click.command()
@cohort_option
@click.option(
    "--allow",
    multiple=True,
    required=True,
    metavar="TITLE[@ADDRESS]",
    help="A caller that may send.",
)
@click.option("--title", default="OVERREAD", show_default=True, help="This receiver's AE title.")
@click.option("--bind", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=11112, show_default=True)
@click.option("--tls-cert", type=FILE, help="This receiver's certificate, in PEM. Turns on TLS.")
@click.option("--tls-key", type=FILE, help="Its private key, if that is in another file.")
@click.option(
    "--tls-ca", type=FILE, help="Accept only callers with a certificate from this authority."
)
@image_options
@user_option
@json_option
def listen(
    cohort: str,
    allow: tuple[str, ...],
    title: str,
    bind: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    as_json: bool,
    **flags: Unpack[ImageFlags],
) -> None:
    """Receive DICOM by C-STORE, straight into the vault, until Ctrl-C.

    Example: overread listen --cohort chest --bind 192.0.2.5 --allow PACS@192.0.2.7
    """
    if (tls_key or tls_ca) and not tls_cert:
        raise click.UsageError("--tls-key and --tls-ca need --tls-cert.")
    endpoint = ReceiverAddress(
        list(map(Caller.parse, allow)), title, bind, port, tls_cert, tls_key, tls_ca
    )
    vault = unlock_vault()
    filters, rule = parse_filters(flags), parse_rule(flags)
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    with (
        listening(
            vault, cohort, endpoint, filters=filters, rule=rule, notify=print_notice
        ) as listener,
        suppress(KeyboardInterrupt),
    ):
        egress.shut()
        how = "with TLS" if tls_cert else "without TLS, so images cross the network in the clear"
        print_notice(f"Listening as {title} on {bind}, port {listener.port}, {how}. Ctrl-C stops.")
        stopped.wait()
    if as_json:
        counts = {"received": listener.outcomes.total(), "outcomes": listener.outcomes}
        return emit({"cohort": cohort, **counts, "warnings": listener.warnings})
    outcomes = "".join(f", {count} {outcome}" for outcome, count in listener.outcomes.items())
    print_line(f"{listener.outcomes.total()} received{outcomes}.")
    print_line(f"To label them: overread ingest --cohort {cohort} --labels SHEET")
