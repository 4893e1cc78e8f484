"""This command fetches a list of studies from a PACS."""

import signal
from pathlib import Path
from typing import TypedDict, Unpack

import click

from overread.cli.options import FILE, NEW_FILE, json_option, together, user_option
from overread.cli.options.cohorts import (
    ImageFlags,
    cohort_option,
    image_options,
    parse_filters,
    parse_rule,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line, print_warnings
from overread.cli.output.cohorts import show_ingested
from overread.cli.output.events import printing_events
from overread.services.folders import Folders
from overread.services.pull.pulling import prepare, run_pull
from overread.services.pull.spec import MoveSpec, PullSpec

_DEFAULTS = {name: field.default for name, field in PullSpec.model_fields.items()}

_list_options = together(
    click.option(
        "--accessions",
        type=FILE,
        help="A CSV or Excel sheet of accession numbers. Default: the cohort's own list.",
    ),
    click.option(
        "--accession-column", metavar="HEADING", help="Their column, if its heading is unusual."
    ),
    click.option(
        "--priors", is_flag=True, help="Fetch each study's prior too. Implies --whole-studies."
    ),
    click.option("--again", is_flag=True, help="Fetch even what an earlier pull fetched whole."),
    click.option(
        "--missing", type=NEW_FILE, help="Write the numbers that were not fetched to this CSV file."
    ),
    click.option("--labels", type=FILE, help="A label sheet, to apply once the studies have come."),
)
_connection_options = together(
    click.option(
        "--title", default=_DEFAULTS["title"], show_default=True, help="This machine's AE title."
    ),
    click.option("--move", is_flag=True, help="Retrieve by C-MOVE, in place of C-GET."),
    click.option(
        "--bind", help="With --move, the address to receive on. Default: the one facing the PACS."
    ),
    click.option(
        "--port",
        type=click.IntRange(1, 65535),
        help=f"With --move, the port to receive on. Default: {MoveSpec().port}.",
    ),
    click.option(
        "--allow",
        multiple=True,
        metavar="TITLE[@ADDRESS]",
        help="With --move, a caller that may send. Default: the PACS itself.",
    ),
    click.option(
        "--credentials", type=FILE, help="For DICOMweb, a file with USER:PASSWORD or a token."
    ),
    click.option("--tls", is_flag=True, help="Use TLS for dicom://. The next three imply it."),
    click.option(
        "--tls-ca", type=FILE, help="The PACS's authority, in PEM. Default: the system's."
    ),
    click.option("--tls-cert", type=FILE, help="This machine's certificate, in PEM."),
    click.option("--tls-key", type=FILE, help="Its private key, if that is in another file."),
)
_pace_options = together(
    click.option(
        "--rate",
        type=click.FloatRange(0.01, 100_000),
        default=_DEFAULTS["rate"],
        show_default=True,
        help="The most studies in a minute.",
    ),
    click.option("--hours", metavar="FROM-TO", help="Fetch only then, such as 19:00-07:00."),
    click.option(
        "--retries",
        type=click.IntRange(0, 100),
        default=_DEFAULTS["retries"],
        show_default=True,
        help="How often to repeat a request that fails.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0.1, 86_400),
        default=_DEFAULTS["timeout"],
        show_default=True,
        help="The seconds for which the PACS may be silent.",
    ),
)


class _SpecFlags(TypedDict):
    """The values that go into a `PullSpec` as they are."""

    accessions: Path | None
    cohort: str
    accession_column: str | None
    priors: bool
    again: bool
    missing: Path | None
    labels: Path | None
    title: str
    credentials: Path | None
    tls: bool
    tls_ca: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    rate: float
    hours: str | None
    retries: int
    timeout: float


class _Flags(_SpecFlags, ImageFlags):
    """The values that Click passes for all the groups of options."""


@click.command()
@click.argument("source")
@cohort_option
@_list_options
@_connection_options
@_pace_options
@image_options
@user_option
@json_option
def pull(
    source: str,
    move: bool,
    bind: str | None,
    port: int | None,
    allow: tuple[str, ...],
    as_json: bool,
    **flags: Unpack[_Flags],
) -> None:
    """Fetch studies from a PACS by their accession numbers, straight into the vault.

    SOURCE is dicom://TITLE@HOST:PORT, or a DICOMweb URL. If it stops, the same command goes on.

    Example: overread pull dicom://PACS@192.0.2.7:104 --accessions accessions.csv --cohort chest
    """
    if (bind or port or allow) and not move:
        raise click.UsageError("--bind, --port and --allow need --move.")
    receiver = MoveSpec(bind=bind or "", port=port or MoveSpec().port, allow=allow)
    spec = PullSpec.model_validate(
        {name: value for name, value in flags.items() if name in _SpecFlags.__annotations__}
        | {"source": source, "move": receiver if move else None}
        | {"filters": parse_filters(flags), "rule": parse_rule(flags)}
    )
    folders = Folders.from_environment()
    prepared = prepare(folders, spec)
    vault = unlock_vault(folders)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with printing_events() as listener:
        summary = run_pull(folders, vault, prepared, listener)
    if as_json:
        emit(summary)
    else:
        show_ingested(summary)
        for line in summary.lines():
            print_line(line)
    print_warnings(*summary.warnings)
    summary.require_complete()
