"""Sets a draft beside its signed report, as sentences on which a reviewer marks errors."""

from dataclasses import dataclass, field
from typing import TypeAlias

from overread.core.draft_errors import ERRORS, DraftErrors, ErrorKind
from overread.core.draft_marks import Mark, marks_in, written
from overread.core.review import Judged, Side
from overread.judge.errors.lines import lines_of
from overread.judge.errors.weights import model_written_weights
from overread.judge.reports.report import parse_report
from overread.judge.reports.words import NAMES
from overread.services.folders import Folders
from overread.services.models.vocabulary_file import site_vocabulary
from overread.vault.store import Vault

KINDS = {
    ErrorKind.MISSED: "Missed",
    ErrorKind.FALSE_FINDING: "False finding",
    ErrorKind.WRONG_SIDE: "Wrong side",
    ErrorKind.WRONG_PLACE: "Wrong place",
    ErrorKind.WRONG_SEVERITY: "Wrong size or severity",
    ErrorKind.WRONG_CERTAINTY: "Wrong certainty",
    ErrorKind.INVENTED_COMPARISON: "Invented comparison",
    ErrorKind.OMITTED_COMPARISON: "Omitted comparison",
}
_LEFT_OUT = (ErrorKind.MISSED, ErrorKind.OMITTED_COMPARISON)

Place: TypeAlias = tuple[int, int]
"""A side, and a line of it."""


def sides_of(vault: Vault, judged: Judged) -> tuple[Side, ...]:
    """Return the report and the draft, from their texts alone. Another task has no sides."""
    if judged.want.task != ERRORS:
        return ()
    home = vault.database.path.parent
    vocabulary = site_vocabulary(Folders(home, home))
    head = parse_report(judged.want.reference, vocabulary).is_of_the_head
    on_the_report = _LEFT_OUT if judged.want.prior_shown else (ErrorKind.MISSED,)
    return tuple(
        Side(
            heading=heading,
            lines=tuple(lines_of(text, vocabulary, head=head)),
            kinds={k.value: KINDS[k] for k in kinds},
        )
        for heading, text, kinds in (
            ("Signed report", judged.want.reference, on_the_report),
            ("Draft", judged.reply, [kind for kind in KINDS if kind not in _LEFT_OUT]),
        )
    )


def names_known_findings(vault: Vault, judged: Judged, answer: str) -> bool:
    """Say whether each mark's finding is known. A misspelt one would take the wrong weight."""
    strange = {each.finding for each in marks_in(answer)} - {"", *NAMES}
    strange -= model_written_weights().findings.keys()
    if found := DraftErrors.of(judged.verdict):
        strange -= {*found.report_findings, *found.draft_findings}
        strange -= {each.finding for each in found.errors}
    lines = (line for side in (sides_of(vault, judged) if strange else ()) for line in side.lines)
    return strange <= {name for line in lines for name in line.findings}


def in_words(mark: Mark) -> str:
    return f"{KINDS[mark.kind]}: {mark.finding}" if mark.finding else KINDS[mark.kind]


@dataclass
class Marking:
    """The marks on one draft so far, each with its side and line. The page has its own of this."""

    marks: list[tuple[Mark, Place]] = field(default_factory=list)

    @property
    def answer(self) -> str:
        return written(mark for mark, _ in self.marks)

    def on(self, place: Place) -> list[Mark]:
        return [mark for mark, own in self.marks if own == place]

    def toggle(self, mark: Mark, place: Place) -> None:
        """Put a mark on a line, or take it off. A named finding has one mark of a kind."""
        if (mark, place) in self.marks:
            self.marks.remove((mark, place))
        else:
            others = [each for each in self.marks if each[0] != mark or not mark.finding]
            self.marks = [*others, (mark, place)]
