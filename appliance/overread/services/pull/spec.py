"""What a user asks of a pull. It holds no patient data and no secret, only the paths of files."""

from pathlib import Path

from overread.core.records import Record
from overread.ingest.picking import Filters, RuleChoice


class MoveSpec(Record):
    """Where this machine receives what a C-MOVE sends.

    Attributes:
        bind: If it is empty, this machine's address on the way to the archive.
        allow: The callers that may send. If it is empty, the archive's own title and address.
    """

    bind: str = ""
    port: int = 11112
    allow: tuple[str, ...] = ()


class PullSpec(Record):
    """A pull.

    Attributes:
        accessions: The sheet of numbers. With none, the list that the cohort has in the vault.
        again: Fetch even what an earlier pull fetched whole.
        missing: The file in which to list the numbers that were not fetched.
        title: This machine's AE title.
        move: It is given to retrieve by C-MOVE, in place of C-GET.
        rate: The most studies in a minute.
        timeout: The longest silence of the archive, in seconds.
    """

    source: str
    accessions: Path | None
    cohort: str
    accession_column: str | None = None
    priors: bool = False
    again: bool = False
    missing: Path | None = None
    labels: Path | None = None
    filters: Filters = Filters()
    rule: RuleChoice = RuleChoice()

    title: str = "OVERREAD"
    move: MoveSpec | None = None
    credentials: Path | None = None
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    rate: float = 240
    hours: str | None = None
    retries: int = 5
    timeout: float = 120
