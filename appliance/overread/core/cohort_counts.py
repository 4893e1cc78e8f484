"""What a cohort holds, in counts. A run stores these for the cases that it selected."""

from collections.abc import Mapping
from dataclasses import dataclass

from overread.core.records import Record, SparseRecord


@dataclass(frozen=True, slots=True)
class Prediction:
    """The balanced accuracy of one attribute for one finding, with its 95% interval.

    Attributes:
        finding: Empty for a question set, which is represented by its best-predicted question.
        patients: The number of patients with the rarer label.
        predicts: The attribute is a confounder of the finding.
    """

    finding: str
    attribute: str
    value: float
    low: float
    high: float
    patients: int
    predicts: bool


class LabelCounts(Record):
    """The images with each label of one finding."""

    positive: int
    negative: int
    unlabelled: int


class QuestionCounts(Record):
    """The questions that came from question sets, and not from labels."""

    yes_no: int
    multiple_choice: int
    open: int
    paraphrased: int
    pairs: int


class SampleSource(Record):
    """The cohort that a sample was drawn from.

    Attributes:
        of: The number of images in that cohort.
        disjoint: No image has two of the labels that the sample is stratified by, so the sample is
            random within each label.
    """

    of: int
    disjoint: bool


class CohortCounts(SparseRecord):
    """The counts of a cohort, or of a sample of one.

    Attributes:
        shortcuts: Ways to pass its question sets without looking at an image.
        predictors: How well each attribute predicts each label, in the cohort before any sample
            was drawn. The first release recorded neither these, `sample` nor `slices`.
        slices: The images that are one slice or frame of their study.
        case_notes: The images with each `CaseNote` that any has.
        groups: For each attribute, the images in each group. `group_patients` counts patients.
    """

    images: int
    patients: int
    findings: dict[str, LabelCounts]
    questions: QuestionCounts
    shortcuts: list[str]
    predictors: list[Prediction] | None = None
    sample: SampleSource | None = None
    slices: int = 0
    case_notes: Mapping[str, int] = {}
    reports: int
    groups: dict[str, dict[str, int]]
    group_patients: dict[str, dict[str, int]]


class RunCohort(CohortCounts):
    """The cases of a run.

    Attributes:
        content: The hash of the whole cohort's images.
        out_of: The number of images in the whole cohort.
        studies_without_a_case: The whole cohort's studies that had no diagnostic image.
    """

    name: str
    content: str
    out_of: int
    studies_without_a_case: int = 0
