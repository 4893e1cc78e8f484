"""This form asks what to ingest, and leads to a preview."""

from collections.abc import Mapping
from typing import ClassVar, Literal, get_args

from textual.app import ComposeResult
from textual.binding import BindingType

from overread.core.consensus import CHOICES, Label
from overread.core.names import checked_name
from overread.core.pick_rule import SlicePick
from overread.ingest.picking import Filters, RuleChoice, views_named
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.labels import Hints
from overread.services.cohorts.reports.taking import ReportOptions
from overread_tui.frame.form import Form, sends
from overread_tui.frame.working import once
from overread_tui.screens.cohorts.ingest_preview import INGEST_COMMAND, IngestRequest, PreviewScreen
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry

# A choice that is not listed in one of these leaves the cohort's own setting as it is.
_UNMENTIONED: Mapping[str, Literal["absent", "unlabelled"]] = {
    "absent": "absent",
    "unlabelled": "unlabelled",
}
_YES_OR_NO = {"yes": True, "no": False}
_MEANINGS: Mapping[str, Label] = {"unlabelled": "", "negative": "no", "positive": "yes"}
_KEPT = "the cohort's own, or middle"
_WHOLE = "whole studies"
_PICKS: Mapping[str, SlicePick] = {pick: pick for pick in get_args(SlicePick)}
_RULES = {"majority, if readers are named": None, **{rule.value: rule for rule in CHOICES}}


class IngestScreen(Form):
    TITLE = "Ingest"
    BUTTON = "Preview"
    ABOUT = (
        "Images are rendered, pseudonymised and stored in the vault; the files stay as they are. "
        "A preview comes first. Ingesting again adds only what is new."
    )
    COMMAND = INGEST_COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [sends("Preview", "See how the input would be read.")]

    def __init__(self) -> None:
        super().__init__()
        self._studies = PathEntry(
            "Studies",
            "A folder, a ZIP archive, a DICOMDIR or one file. Ctrl-O browses. Leave it blank to "
            "give only labels or reports.",
            folders=True,
        )
        self._labels = PathEntry(
            "Label sheet",
            "CSV or Excel: a row for each study, with its accession number and a column for each "
            "finding.",
            blank="none",
        )
        self._reports = PathEntry(
            "Reports",
            "Radiologists' reports: a sheet, HL7, FHIR, DICOM SR, or a folder. They may come "
            "before their images.",
            blank="none",
            folders=True,
        )
        self._findings = TextEntry(
            "Findings",
            "The labels to read from the reports, such as pneumothorax,effusion.",
            blank="the cohort's own, or none",
        )
        self._unmentioned = ChoiceField(
            "Not mentioned is",
            "What a finding that a report leaves out is.",
            ("the cohort's own, or absent", *_UNMENTIONED),
        )
        self._preliminary = ChoiceField(
            "Preliminary too",
            "Use a preliminary report where a study has no final one.",
            ("the cohort's own, or no", *_YES_OR_NO),
        )
        self._match = ChoiceField(
            "Match patients",
            "Attach a report only if its patient is the study's. Say no for de-identified images.",
            ("the cohort's own, or yes", *_YES_OR_NO),
        )
        self._accession = TextEntry(
            "Accession field",
            "The HL7 field with the accession number, such as OBR-18, or auto.",
            blank="the cohort's own, or detected",
        )
        self._cohort = TextEntry("Cohort", "The name of a new or existing cohort, such as chest.")
        self._questions = PathEntry(
            "Question set", "Your own, CARES, MediConfusion or VQA-RAD.", blank="none"
        )
        self._split = TextEntry(
            "Split", "Only this split of the questions, such as test.", blank="all"
        )
        self._blank = ChoiceField("A blank is", "What an empty label means.", list(_MEANINGS)[:2])
        self._unsure = ChoiceField("-1 or ? is", "What an uncertain label means.", _MEANINGS)
        self._words = TextEntry("Other labels", "Such as x=positive, nil=negative.", blank="none")
        self._disagreement = ChoiceField(
            "Readers disagree",
            "Take the majority's label, a positive from any reader, or only unanimous labels.",
            _RULES,
        )
        self._worksheet = TextEntry("Worksheet", "Read only this worksheet.", blank="all")
        self._encoding = TextEntry(
            "Encoding", "A text sheet's code page: cp1250.", blank="detected"
        )
        self._wording = PathEntry("Wording", "Your own words for findings.", blank="built in")
        self._modality = TextEntry("Modalities", "Take only these, such as CR,DX.", blank="all")
        self._view = TextEntry("Views", "Take only these, such as PA or frontal.", blank="all")
        self._part = TextEntry("Body parts", "Take only these, such as CHEST.", blank="all")
        self._prefer = TextEntry("Preferred view", "Which view is a study's case.", blank="frontal")
        self._pick = ChoiceField(
            "Slice or frame",
            "Which one becomes the study's case. `all` makes each file a case.",
            (_KEPT, *_PICKS),
        )
        self._keep = ChoiceField(
            "Keep",
            "Whole studies keep every view, each CT or MR as a volume, and each study's prior.",
            ("the cohort's own, or one image", _WHOLE),
        )
        self._series = TextEntry(
            "Preferred series",
            "Words in the description of the series that is a whole study's volume, such as FLAIR.",
            blank="the fullest axial one",
        )

    def fields(self) -> ComposeResult:
        yield from (self._studies, self._labels, self._reports, self._findings, self._cohort)

    def extras(self) -> ComposeResult:
        yield from (self._questions, self._split, self._blank, self._unsure, self._words)
        yield self._disagreement
        yield from (self._worksheet, self._encoding, self._wording, self._modality, self._view)
        yield from (self._part, self._prefer, self._pick, self._keep, self._series)
        yield from (self._unmentioned, self._preliminary, self._match, self._accession)

    @once
    async def action_submit(self) -> None:
        labels, questions = self._labels.existing(), self._questions.existing()
        wording, hints = self._wording.existing(), self._hints()
        reports = self._report_options()
        if not (labels or questions or reports):
            self._studies.required()
        if self._split.text:
            self._questions.required()
        studies, views = self._studies.existing(), views_named(tuple(self._view.names))
        request = IngestRequest(
            cohort=checked_name(self._cohort.required(), "cohort"),
            paths=[studies] if studies else [],
            labels=labels,
            questions=questions,
            wording=wording,
            split=self._split.text or None,
            hints=hints,
            filters=Filters(tuple(self._modality.names), views, tuple(self._part.names)),
            rule=RuleChoice(
                _PICKS.get(self._pick.text),
                views_named(tuple(self._prefer.names)),
                self._keep.text == _WHOLE,
                tuple(self._series.names),
            ),
            reports=reports,
        )
        self.go(PreviewScreen(request))

    def _report_options(self) -> ReportOptions:
        path = self._reports.existing()
        return ReportOptions(
            paths=[path] if path else [],
            findings=self._findings.names,
            unmentioned=_UNMENTIONED.get(self._unmentioned.text),
            preliminary=_YES_OR_NO.get(self._preliminary.text),
            accession_field=self._accession.text or None,
            match_patients=_YES_OR_NO.get(self._match.text),
        )

    def _hints(self) -> Hints:
        stated = [entry.rpartition("=") for entry in self._words.names]
        if any(not word or meaning.strip() not in _MEANINGS for word, _, meaning in stated):
            raise self._words.refusal("are not valid.", self._words.hint)
        words = {word.strip(): _MEANINGS[meaning.strip()] for word, _, meaning in stated}
        vocabulary = Vocabulary(_MEANINGS[self._blank.text], _MEANINGS[self._unsure.text], words)
        return Hints(
            worksheet=self._worksheet.text or None,
            vocabulary=vocabulary,
            encoding=self._encoding.text or None,
            disagreement=_RULES[self._disagreement.text],
        )
