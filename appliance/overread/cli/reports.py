"""Commands that sign, check and export reports."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from overread.cli.options import FILE, json_option, together, unlocked, user_option
from overread.cli.output import emit, fields, say
from overread.site.folders import Folders
from overread.site.reports import words

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)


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
    from overread.site.reports import signatures

    vault = unlocked(Folders.from_environment())
    written = signatures.write(vault, run, out, signatures.Signing(**stated), compare_with)
    _show_written(written, out, as_json)


@click.command()
@click.argument("folder", type=_FOLDER)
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
    from overread.site.reports import signatures

    vault = unlocked(Folders.from_environment())
    written = signatures.countersign(vault, folder, out, signatures.Signing(**stated), trusted)
    _show_written(written, out, as_json)


@click.command()
@click.argument("folder", type=_FOLDER)
@click.option(
    "--fingerprint",
    "trusted",
    multiple=True,
    help="A signer's, obtained apart from the report. Give one for each signer whom you know.",
)
@click.option(
    "--authority",
    "authorities",
    multiple=True,
    type=FILE,
    help="The root certificate of an authority that you trust to name signers.",
)
@json_option
def verify(
    folder: Path, trusted: tuple[str, ...], authorities: tuple[Path, ...], as_json: bool
) -> None:
    """Check a report's signatures and files. Needs no vault.

    Example: overread verify committee --fingerprint 3f9a...
    """
    from overread.report import certificates, signing

    checked = signing.verify(folder, trusted=trusted, authorities=certificates.read(authorities))
    if as_json:
        return emit({"verified": True, **_summary(checked)})
    say("The report is exactly what was signed.")
    show_signed(checked)


@click.command("certificate-request")
@click.option("--out", required=True, type=_NEW_FILE, help="A new file, for the request in PEM.")
@click.option("--subject", metavar="NAME", help="Such as CN=Ada Okafor,O=General Hospital.")
@user_option
def certificate_request(out: Path, subject: str | None) -> None:
    """Ask the site's certificate authority to certify your signing key.

    Example: overread certificate-request --out ada.csr --subject "CN=Ada Okafor"
    """
    from overread.site.reports import signatures

    signatures.certificate_request(unlocked(Folders.from_environment()), out, subject)
    say(f"Wrote {out}. Give the certificate that is issued for it to --certificate when you sign.")


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=_NEW_FILE, help="A new file, such as figures.csv.")
@user_option
@json_option
def export(run: str | None, out: Path, as_json: bool) -> None:
    """Write a run's figures as CSV, with small groups suppressed as in a report.

    Example: overread export r-0003 --out figures.csv
    """
    from overread.site.reports.exports import write_csv

    written = write_csv(unlocked(Folders.from_environment()), run, out)
    if as_json:
        return emit(written)
    say(f"Wrote {written['figures']} figures of run {written['run']} to {out}. It is not signed.")


@click.command()
@click.argument("run", required=False)
@click.option("--out", required=True, type=_NEW_FILE, help="A new file, such as annex.pdf.")
@click.option(
    "--examples",
    type=click.IntRange(min=1),
    default=3,
    help="The most for each figure. Default: 3.",
)
@user_option
@json_option
def annex(run: str | None, out: Path, examples: int, as_json: bool) -> None:
    """Write example failures, with their images, as an encrypted PDF.

    Example: overread annex r-0003 --out annex.pdf
    """
    from overread.site.reports.annex import write_annex

    written = write_annex(unlocked(Folders.from_environment()), run, out, examples)
    if as_json:
        return emit(written)
    fields(
        [("Annex", out), ("Examples", written["examples"]), ("Passphrase", written["passphrase"])]
    )
    say(
        "\nThe passphrase is shown only now. Hand it over apart from the annex, which holds images."
    )


def show_signed(report: Mapping[str, Any]) -> None:
    """A report as it was written, or as `verify` returns it, with every signer."""
    state = "" if report["complete"] else " (INCOMPLETE)"
    model, cohort = report["model"]["name"], report["cohort"]["name"]
    lines = [
        ("Run", f"{report['run']}{state}: {model} on {cohort}"),
        ("Verdict", report["verdict"].replace("_", " ").upper()),
    ]
    for number, each in enumerate(words.signers(report)):
        act = f"{each['meaning']}, by {each['signer']} at {each['time']}"
        lines.append(("Countersigned" if number else "Signed", act))
        lines += [(f"  {name}", value) for name, value in words.signer_lines(each)]
    fields((name, words.one_line(value)) for name, value in lines)


def _check(meaning: str, conditions: tuple[str, ...], review_date: str | None, **_: object) -> None:
    """A slip should not wait for the passphrase."""
    from overread.core.clock import now
    from overread.report.attestation import attest

    attest(meaning, conditions, review_date, today=now()[:10])


def _show_written(report: Mapping[str, Any], out: Path, as_json: bool) -> None:
    if as_json:
        return emit({"out": str(out), **_summary(report)})
    show_signed(report)
    trusted = " ".join(f"--fingerprint {each['fingerprint']}" for each in words.signers(report))
    say(f"\nTo check it: overread verify {shlex.quote(str(out))} {trusted}")


def _summary(report: Mapping[str, Any]) -> dict[str, Any]:
    """The signature at the top level is the latest that can be relied on."""
    signers = words.signers(report)
    *_, latest = (each for each in signers if each.get("vouched", True))
    run = {key: report[key] for key in ("run", "complete", "verdict")}
    return {**run, **latest, "signers": signers}


COMMANDS = (report, countersign, verify, certificate_request, export, annex)
