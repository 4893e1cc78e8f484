"""The options in which a signer states a decision."""

import click

from overread.cli.options import FILE, together
from overread.core.clock import now
from overread.services.reports import signatures

statement_options = together(
    click.option(
        "--condition",
        "conditions",
        multiple=True,
        metavar="TEXT",
        help="A condition of approval. Repeat it for more.",
    ),
    click.option(
        "--reason",
        metavar="TEXT",
        help="Why you decide so. It is signed. Give it to approve a run that did not pass.",
    ),
    click.option("--review-date", metavar="YYYY-MM-DD", help="When to review the decision again."),
    click.option(
        "--certificate",
        "certificates",
        multiple=True,
        type=FILE,
        help="Your certificate from the site's authority, and its chain: one file or several.",
    ),
)


def checked_statement(stated: signatures.Signing) -> signatures.Signing:
    """Refuse a mistyped meaning, condition or date before the passphrase is asked for."""
    stated.attested(today=now()[:10])
    return stated
