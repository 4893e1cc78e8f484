"""What a cohort holds, in counts. A run stores these for the cases that it selected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from overread.core.consensus import DisagreementRule
from overread.core.enrichment import Enrichment
from overread.core.label_origin import LabelSource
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


class ReaderCounts(Record):
    """The cases for which several readers labelled one finding.

    Attributes:
        disagreed: The cases on which they differ. The rules made those `positive`, `negative` or
            `unlabelled`.
    """

    rules: list[DisagreementRule]
    cases: int
    disagreed: int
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


class Tally(Record):
    """Some of a cohort's cases.

    Attributes:
        other_patients: The patients of all its other cases. A patient can be in both counts.
    """

    cases: int
    patients: int
    other_patients: int


class LeftOut(Tally):
    """The cases that one rule left out. A case counts under the first rule that it breaks.

    Attributes:
        rule: The plan's setting, or `list` for a study that `overread cohort` did not choose.
        attribute: What a rule of `[select]` is about: the date, the age or a group's attribute.
        unknown: Too little is recorded of these cases to tell whether they meet the rule.
    """

    rule: Literal["list", "select", "findings", "limit"]
    attribute: str = ""
    unknown: bool = False


class MonthSpan(Record):
    """The cases of one month, or of several in a row. A month is written as 2025-03."""

    first: str
    last: str
    cases: int
    patients: int


class Period(Record):
    """When the studies were made.

    Attributes:
        months: The cases of each month that has any.
        spans: The same cases, with each month of few patients joined to its neighbours.
    """

    months: dict[str, int]
    spans: list[MonthSpan]
    undated: Tally


class Showing(Record):
    """What a model is shown of its cases, against what its profile asks for.

    Attributes:
        lacking: For each part that the profile asks for, the cases that do not have it.
        main_image_only: The cases with none of the images asked for, which get their main image.
        unshown: For each part that any case has and is not shown with, those cases.
        single_slices: The cases that are shown as one slice or frame of their study.
        volumes: The cases that are shown as a volume. Those volumes have `slices_held` slices in
            all, of which `slices_shown` are shown.
    """

    lacking: dict[str, Tally]
    main_image_only: Tally
    unshown: dict[str, Tally]
    single_slices: int
    volumes: int
    slices_shown: int
    slices_held: int


class CohortCounts(SparseRecord):
    """The counts of a cohort, or of a sample of one.

    Attributes:
        shortcuts: Ways to pass its question sets without looking at an image.
        predictors: How well each attribute predicts each label, in the cohort before any sample
            was drawn. The first release recorded neither these, `sample` nor `slices`.
        slices: The images that are one slice or frame of their study.
        case_notes: The images with each `CaseNote` that any has.
        readers: For each finding with several readers, their disagreement in the whole cohort. It
            is written only if there is such a finding.
        groups: For each attribute, the images in each group. `group_patients` counts patients.
        label_sources: For each finding, its labels from each `LabelSource` other than a sheet.
        label_readers: The identities of the judges that read labels from reports.
        corrected_labels: A hash of the labels that reviewers corrected, if there are any.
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
    readers: Mapping[str, ReaderCounts] = {}
    reports: int
    groups: dict[str, dict[str, int]]
    group_patients: dict[str, dict[str, int]]
    label_sources: Mapping[str, Mapping[str, int]] = {}
    label_readers: Sequence[str] = ()
    corrected_labels: str = ""

    @property
    def machine_read(self) -> list[str]:
        """The findings that have a label which a machine read from a report."""
        return [name for name, own in self.label_sources.items() if own.get(LabelSource.REPORT)]


class RunCohort(CohortCounts):
    """The cases of a run.

    Attributes:
        content: The hash of the whole cohort's images.
        out_of: The number of images in the whole cohort.
        studies_without_a_case: The whole cohort's studies that had no diagnostic image.
        partial_studies: The whole cohort's studies that a pull received only in part. It is
            written only if there are any.
        left_out: What each of the plan's rules left out of the whole cohort. Earlier releases
            recorded neither this, `period` nor `shown`.
        shown: None for a sheet of drafts, which is shown nothing.
        enrichment: How the studies were chosen from the cohort's reports, if they were.
        shares_taken: Where a machine read labels, the share of each that the plan's limit took.
        read_in_priors: The findings for which a machine read the label of some case's prior.
        unheeded_list: A cohort whose enriched list these studies seem to come from, though the run
            does not go by it.
    """

    name: str
    content: str
    out_of: int
    studies_without_a_case: int = 0
    partial_studies: int = 0
    left_out: list[LeftOut] | None = None
    period: Period | None = None
    shown: Showing | None = None
    enrichment: Enrichment | None = None
    shares_taken: Mapping[str, Mapping[str, float]] = {}
    read_in_priors: Sequence[str] = ()
    unheeded_list: str = ""
