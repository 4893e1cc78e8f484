"""These commands sign reports."""

from pathlib import Path
from typing import TypedDict, Unpack

import click

from overread.cli.options import FOLDER, NEW_FILE, json_option, together, user_option
from overread.cli.options.signing import checked_statement, statement_options
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import print_line, print_warnings
from overread.cli.output.reports import emit_signed, show_signed, verify_command
from overread.report.attestation import needs_a_reason
from overread.report.signed_report import SignedReport
from overread.services.reports import signatures


class _SigningFlags(TypedDict):
    meaning: str
    conditions: tuple[str, ...]
    review_date: str | None
    certificates: tuple[Path, ...]
    reason: str | None


_signing_options = together(
    click.option(
        "--out", required=True, type=click.Path(path_type=Path), help="A new or empty folder."
    ),
    click.option(
        "--meaning",
        default="reviewed",
        help="What the signature means: reviewed (the default), approved, "
        "approved-with-conditions or rejected.",
    ),
    statement_options,
    user_option,
    json_option,
)


@click.command()
@click.argument("run", required=False)
@click.option("--compare-with", metavar="RUN", help="Add a comparison with this earlier run.")
@_signing_options
def report(
    run: str | None,
    out: Path,
    compare_with: str | None,
    as_json: bool,
    **flags: Unpack[_SigningFlags],
) -> None:
    """Write and sign a run's report; the latest run's by default.

    Example: overread report r-0003 --out committee --meaning approved
    """
    stated = checked_statement(signatures.Signing(**flags))
    vault = unlock_vault()
    written = signatures.write(vault, run, out, stated, compare_with)
    _show_written(written, out, as_json)


@click.command()
@click.argument("folder", type=FOLDER)
@click.option(
    "--fingerprint",
    "trusted",
    multiple=True,
    help="The fingerprint of an earlier signer who did not sign at this site.",
)
@_signing_options
def countersign(
    folder: Path, out: Path, trusted: tuple[str, ...], as_json: bool, **flags: Unpack[_SigningFlags]
) -> None:
    """Add your signature to a report, in a new folder that keeps the original.

    Example: overread countersign committee --out approved --user cmo --meaning approved
    """
    stated = checked_statement(signatures.Signing(**flags))
    vault = unlock_vault()
    written = signatures.countersign(vault, folder, out, stated, trusted)
    _show_written(written, out, as_json)


@click.command("certificate-request")
@click.option("--out", required=True, type=NEW_FILE, help="A new file, for the request in PEM.")
@click.option("--subject", metavar="NAME", help="Such as CN=Ada Okafor,O=General Hospital.")
@user_option
def certificate_request(out: Path, subject: str | None) -> None:
    """Ask the site's certificate authority to certify your signing key.

    Example: overread certificate-request --out ada.csr --subject "CN=Ada Okafor"
    """
    signatures.write_certificate_request(unlock_vault(), out, subject)
    print_line(
        f"Wrote {out}. Give the certificate that is issued for it to --certificate when you sign."
    )


def _show_written(report: SignedReport, out: Path, as_json: bool) -> None:
    own, verdict = report.signers[-1], report.heading.outcome
    if needs_a_reason(own.meaning, verdict) and not own.reason:
        print_warnings(
            f"you approved a run that did not pass (it is {verdict.replace('_', ' ')}), "
            "and gave no reason. Page 1 says so.\n"
            'To record one, sign again into a new folder, with --reason "...".'
        )
    if as_json:
        return emit_signed(report, out=str(out))
    show_signed(report)
    print_line(f"\nTo check it: {verify_command(report, out)}")
