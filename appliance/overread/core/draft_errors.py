"""The ruling of the judge's task `errors`: how a drafted report differs from the signed one."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, ValidationError

from overread.core.messages import Reply
from overread.core.records import Record

ERRORS = "errors"
"""The task's name."""


class ErrorKind(StrEnum):
    MISSED = "missed"
    FALSE_FINDING = "false_finding"
    WRONG_SIDE = "wrong_side"
    WRONG_PLACE = "wrong_place"
    WRONG_SEVERITY = "wrong_severity"
    WRONG_CERTAINTY = "wrong_certainty"
    INVENTED_COMPARISON = "invented_comparison"
    OMITTED_COMPARISON = "omitted_comparison"


class Weight(StrEnum):
    URGENT = "urgent"
    ACTIONABLE = "actionable"
    MINOR = "minor"
    BENIGN = "benign"

    @property
    def is_significant(self) -> bool:
        return self in (Weight.URGENT, Weight.ACTIONABLE)


class WeightTable(Record):
    """The weights in use. `site` names who wrote the site's own, which override ours."""

    site: str | None = None
    other: Weight
    comparison: Weight
    findings: Mapping[str, Weight]


class Quote(Record):
    """A sentence, as the report stage words it.

    Attributes:
        span: Where it starts and ends in the text as given, in characters. None if the stage
            reworded it, as it does a template's field.
    """

    words: str = Field(repr=False)
    span: tuple[int, int] | None = None


class DraftError(Record):
    """One error, with the words behind it. A side that says nothing of it has no quotes.

    Attributes:
        finding: Its usual name. It is empty for a finding outside the vocabulary, and for a
            comparison of the whole study. A disease that is known only by its ending, such as
            "-itis", has the text's own word, so a name is patient data like the quotes.
    """

    kind: ErrorKind
    finding: str
    report: tuple[Quote, ...]
    draft: tuple[Quote, ...]


class DraftErrors(Record):
    """Every error of one draft. It holds no weights, so a site can change those afterwards.

    Attributes:
        report_findings: The name of each finding in the signed report, as in `DraftError`.
        draft_cites_a_prior: The draft compares with a prior study, be it rightly or not.
        draft_is_silent: The draft states and denies nothing, as a refusal does. Against a normal
            report it has no errors, and must not be counted as right.
        report_is_silent: The same of the signed report, which then shows no draft to be right.
    """

    format: Literal[1] = 1
    errors: tuple[DraftError, ...]
    report_findings: tuple[str, ...]
    draft_findings: tuple[str, ...]
    draft_cites_a_prior: bool
    draft_is_silent: bool
    report_is_silent: bool

    def as_ruling(self) -> Reply:
        """Return it as a judge's reply, whose one score is the number of errors."""
        return Reply(self.model_dump_json(), scores=(float(len(self.errors)),))

    @classmethod
    def of(cls, ruling: Reply) -> Self | None:
        """Return what a ruling lists. A failure lists nothing, nor does a reviewer's yes or no."""
        try:
            return None if ruling.failed else cls.model_validate_json(ruling.text)
        except ValidationError:
            return None
