"""The commands that sign reports."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from overread.cli.options import FILE, FOLDER, NEW_FILE, json_option, together, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line
from overread.cli.output.reports import show_signed, signed_summary
from overread.core.clock import now
from overread.report.attestation import attest
from overread.services.folders import Folders
from overread.services.reports import signatures, signer_text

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
    click.option(
        "--condition", "conditions", multiple=True, metavar="TEXT", help="Give one for each."
    ),
    click.option("--review-date", metavar="YYYY-MM-DD", help="When to look at it again."),
    click.option(
        "--certificate",
        "certificates",
        multiple=True,
        type=FILE,
        help="Your certificate from the site's authority, and its chain: one file or several.",
    ),
    user_option,
    json_option,
)


@click.command()
@click.argument("run", required=False)
@click.option("--compare-with", metavar="RUN", help="Add a comparison with this earlier run.")
@_signing_options
def report(
    run: str | None, out: Path, compare_with: str | None, as_json: bool, **stated: Any
) -> None:
    """Write and sign a run's report; the latest run's by default.

    Example: overread report r-0003 --out committee --meaning approved
    """
    _check(**stated)
    vault = unlock_vault(Folders.from_environment())
    written = signatures.write(vault, run, out, signatures.Signing(**stated), compare_with)
    _show_written(written, out, as_json)


@click.command()
@click.argument("folder", type=FOLDER)
@click.option(
    "--fingerprint",
    "trusted",
    multiple=True,
    help="An earlier signer's, if they did not sign at this site.",
)
@_signing_options
def countersign(
    folder: Path, out: Path, trusted: tuple[str, ...], as_json: bool, **stated: Any
) -> None:
    """Add your signature to a report, in a new folder that keeps the original.

    Example: overread countersign committee --out approved --user cmo --meaning approved
    """
    _check(**stated)
    vault = unlock_vault(Folders.from_environment())
    written = signatures.countersign(vault, folder, out, signatures.Signing(**stated), trusted)
    _show_written(written, out, as_json)


@click.command("certificate-request")
@click.option("--out", required=True, type=NEW_FILE, help="A new file, for the request in PEM.")
@click.option("--subject", metavar="NAME", help="Such as CN=Ada Okafor,O=General Hospital.")
@user_option
def certificate_request(out: Path, subject: str | None) -> None:
    """Ask the site's certificate authority to certify your signing key.

    Example: overread certificate-request --out ada.csr --subject "CN=Ada Okafor"
    """
    signatures.certificate_request(unlock_vault(Folders.from_environment()), out, subject)
    print_line(
        f"Wrote {out}. Give the certificate that is issued for it to --certificate when you sign."
    )


def _check(meaning: str, conditions: tuple[str, ...], review_date: str | None, **_: object) -> None:
    """A slip should not wait for the passphrase."""
    attest(meaning, conditions, review_date, today=now()[:10])


def _show_written(report: Mapping[str, Any], out: Path, as_json: bool) -> None:
    if as_json:
        return emit({"out": str(out), **signed_summary(report)})
    show_signed(report)
    trusted = " ".join(
        f"--fingerprint {each['fingerprint']}" for each in signer_text.signers(report)
    )
    print_line(f"\nTo check it: overread verify {shlex.quote(str(out))} {trusted}")
