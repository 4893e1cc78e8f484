"""Where a label came from."""

from dataclasses import dataclass, field
from enum import StrEnum


class LabelSource(StrEnum):
    """Who gave a label. Each beats those that are listed before it."""

    REPORT = "report"
    SHEET = "sheet"
    REVIEWER = "reviewer"

    def beats(self, other: "LabelSource") -> bool:
        order = list(LabelSource)
        return order.index(self) > order.index(other)


@dataclass(frozen=True, slots=True)
class LabelOrigin:
    """A label's source and, where a machine read it from the case's report, the evidence for it.

    Attributes:
        marks: Where the deciding sentences start and end in the report. There are none if the
            report does not mention the finding.
        reader: The identity of the judge that read the report.
    """

    source: LabelSource = LabelSource.SHEET
    marks: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    reader: str = ""

    @property
    def is_machine_read(self) -> bool:
        return self.source is LabelSource.REPORT


FROM_SHEET = LabelOrigin()
BY_REVIEWER = LabelOrigin(LabelSource.REVIEWER)
