"""Sets a draft beside its signed report, as sentences on which a reviewer marks errors."""

from overread.core.draft_errors import ERRORS, DraftErrors, ErrorKind
from overread.core.draft_marks import marks_in
from overread.core.review import Judged, Side
from overread.judge.errors.lines import lines_of
from overread.judge.errors.weights import model_written_weights
from overread.judge.reports.words import NAMES

_ON_THE_DRAFT = {
    ErrorKind.FALSE_FINDING: "False finding",
    ErrorKind.WRONG_SIDE: "Wrong side",
    ErrorKind.WRONG_PLACE: "Wrong place",
    ErrorKind.WRONG_SEVERITY: "Wrong size or severity",
    ErrorKind.WRONG_CERTAINTY: "Wrong certainty",
    ErrorKind.INVENTED_COMPARISON: "Invented comparison",
}


def sides_of(judged: Judged) -> tuple[Side, ...]:
    """Return the report and the draft, from their texts alone. Another task has no sides."""
    if judged.want.task != ERRORS:
        return ()
    on_the_report = {ErrorKind.MISSED: "Missed"}
    if judged.want.prior_shown:
        on_the_report[ErrorKind.OMITTED_COMPARISON] = "Omitted comparison"
    return tuple(
        Side(heading=heading, lines=tuple(lines_of(text)), kinds={k.value: kinds[k] for k in kinds})
        for heading, text, kinds in (
            ("Signed report", judged.want.reference, on_the_report),
            ("Draft", judged.reply, _ON_THE_DRAFT),
        )
    )


def names_known_findings(judged: Judged, answer: str) -> bool:
    """Say whether each mark's finding is known. A misspelt one would take the wrong weight."""
    strange = {each.finding for each in marks_in(answer)} - {"", *NAMES}
    strange -= model_written_weights().findings.keys()
    if found := DraftErrors.of(judged.verdict):
        strange -= {*found.report_findings, *found.draft_findings}
        strange -= {each.finding for each in found.errors}
    lines = (line for side in (sides_of(judged) if strange else ()) for line in side.lines)
    return strange <= {name for line in lines for name in line.findings}
