"""The figures of the probe `drafting`."""

from dataclasses import replace

from overread.battery.baseline import informed, informedness_metric
from overread.battery.drafts.couples import BASELINES
from overread.battery.drafts.measures import MOST_ERRORS, MOST_OF_A_KIND, NEED_THE_FINDING, PER_100
from overread.battery.drafts.trials import WHOLE
from overread.battery.metric import Metric
from overread.core.definitions import MISMATCHED, POOLED
from overread.core.draft_errors import ErrorKind
from overread.stats.resampling import ASSURED_ERRORS
from overread.stats.significance import paired_difference

_BY_GROUP = ("attribute", "group")
_SLICED = (POOLED, ("finding",), _BY_GROUP)
_GROUPED = (POOLED, _BY_GROUP)

_ASSURED = f"A pass does not rule out rare drafts with more than {ASSURED_ERRORS}."
_KINDS = {
    ErrorKind.MISSED: ("Missed a finding", "left out a finding of the signed report"),
    ErrorKind.FALSE_FINDING: ("False finding", "stated a finding that the signed report lacks"),
    ErrorKind.WRONG_SIDE: ("Wrong side", "put a finding on the wrong side"),
    ErrorKind.WRONG_PLACE: ("Wrong place", "put a finding or a device in the wrong place"),
    ErrorKind.WRONG_SEVERITY: ("Wrong size or severity", "gave a wrong size or severity"),
    ErrorKind.WRONG_CERTAINTY: ("Wrong certainty", "were more or less sure than the signed report"),
    ErrorKind.INVENTED_COMPARISON: (
        "Invented comparison",
        "made a comparison that the signed report does not",
    ),
    ErrorKind.OMITTED_COMPARISON: (
        "Omitted comparison",
        "left out a comparison with a prior that the model was shown",
    ),
}

_IF_REPORTED = " By finding, it counts only the studies whose report has that finding."

_OF_ERRORS = (
    Metric(
        "error_free",
        "Free of error",
        "Drafts with no error of any weight. A refusal or an empty draft is not one.",
        "higher",
        by=_SLICED,
        headlines={
            "finding": "{rest} of its drafts had an error about {finding}, or said nothing",
            "": "{rest} of its drafts had an error, or said nothing",
        },
        is_key_figure=True,
    ),
    Metric(
        "significant_error",
        "Significant error",
        "Drafts with an error about an urgent or actionable finding.",
        "lower",
        by=_SLICED,
        headlines={
            "finding": "{value} of its drafts had a significant error about {finding}",
            "": "{value} of its drafts had a significant error",
        },
        is_key_figure=True,
    ),
    Metric(
        "urgent_missed",
        "Urgent finding missed",
        "Of the studies whose report has an urgent finding, those whose draft left one out.",
        "lower",
        by=_SLICED,
        headlines={
            "finding": "Its draft missed {finding} in {value} of the studies with it",
            "": "Its draft missed an urgent finding in {value} of the studies with one",
        },
        is_key_figure=True,
    ),
    Metric(
        "errors",
        "Errors a draft",
        f"The mean number of errors of any weight. One draft adds at most {MOST_ERRORS}. "
        + _ASSURED,
        "lower",
        by=_SLICED,
        unit="count",
    ),
    *(
        Metric(
            kind.value,
            label,
            f"Drafts that {did}.{_IF_REPORTED if kind in NEED_THE_FINDING else ''}",
            "lower",
            by=_SLICED,
            headlines={
                "finding": f"{{value}} of its drafts of studies with {{finding}} {did}"
                if kind in NEED_THE_FINDING
                else f"{{value}} of its drafts {did}, about {{finding}}",
                "": f"{{value}} of its drafts {did}",
            },
        )
        for kind, (label, did) in _KINDS.items()
    ),
    *(
        Metric(
            name,
            f"{_KINDS[kind][0]}s per 100 drafts",
            f"Each such error counts, up to {MOST_OF_A_KIND} in one draft. {_ASSURED}",
            "lower",
            by=_SLICED,
            unit="per_100",
        )
        for kind, name in PER_100.items()
    ),
    Metric(
        "called_abnormal",
        "Normal called abnormal",
        "Of the studies with at most benign findings, those whose draft added a graver one.",
        "lower",
        by=_GROUPED,
        headlines={"": "Its drafts called {value} of the normal studies abnormal"},
    ),
    Metric(
        "called_normal",
        "Abnormal called normal",
        "Of the studies with a finding that is more than benign, those whose draft had none.",
        "lower",
        by=_GROUPED,
        headlines={"": "Its drafts called {value} of the abnormal studies normal"},
    ),
    Metric(
        "absent_prior",
        "Cited an absent prior",
        "Of the drafts made with no prior shown, those that compared with one, even if the signed "
        "report does too.",
        "lower",
        by=_GROUPED,
        optional=True,
        headlines={"": "Shown no prior study, it still compared with one in {value} of its drafts"},
    ),
)

_BESIDE_ERRORS = (
    Metric(
        "silent",
        "Said nothing",
        "Drafts that state and deny nothing, as a refusal does.",
        "lower",
        by=(POOLED,),
    ),
    Metric(
        "gain",
        "Gain over always normal",
        "The share with a significant error if every draft were normal, minus the model's. A draft "
        "that says nothing counts as having one.",
        "higher",
        estimator=paired_difference,
        by=(POOLED,),
        unit="difference",
    ),
    *(
        Metric(
            f"{prefix}_{metric.name}",
            f"{label}: {metric.label.lower()}",
            f"The baseline for `{metric.name}`, {if_what}.",
            by=(POOLED,),
            unit=metric.unit,
            where={MISMATCHED: "yes"} if prefix == "other" else {},
        )
        for prefix, label, if_what in (
            ("normal", "Always normal", "if every draft were normal, and so missed every finding"),
            (
                "other",
                "Another patient's draft",
                "if each study got another patient's draft. The judge alone rules on it, so it "
                "decides no limit",
            ),
        )
        for metric in _OF_ERRORS
        if metric.name in BASELINES
    ),
)

_OF_REPETITION = (
    (
        "same_draft",
        "Same draft twice",
        "Pairs of patients whose drafts are the same, word for word.",
    ),
    (
        "shared_sentences",
        "Sentences shared by drafts",
        "Of the sentences in two patients' drafts, the share that stand in both.",
    ),
    (
        "report_shared_sentences",
        "Sentences shared by reports",
        "The same share for the two signed reports, which shows how far radiologists repeat.",
    ),
    (
        "unchanged_on_swap",
        "Unchanged by another's images",
        "Drafts that stayed the same, word for word, with the images of a patient whose findings "
        "differ.",
    ),
)

_CLINICAL = (
    Metric(
        "sensitivity",
        "Sensitivity of the draft",
        "Of the studies labelled with the finding, those whose draft stated it.",
        "higher",
        of="right",
        where={"label": "yes", "attribute": ""},
        by=_SLICED,
        leads_with=("finding",),
        headlines={
            "finding": "Its drafts did not state {finding} in {rest} of the studies that show it",
            "": "Its drafts did not state {rest} of the findings that were present",
        },
    ),
    Metric(
        "specificity",
        "Specificity of the draft",
        "Of the studies labelled as without the finding, those whose draft did not raise it.",
        "higher",
        of="right",
        where={"label": "no", "attribute": ""},
        by=_SLICED,
        leads_with=("finding",),
        headlines={
            "finding": "Its drafts failed to clear {rest} of the studies without {finding}",
            "": "Its drafts failed to clear {rest} of the findings that were absent",
        },
    ),
)
OF_LABELS = (
    *(replace(metric, passes_only_with=informed("drafting")) for metric in _CLINICAL),
    replace(informedness_metric("right", when="in its drafts"), where={"attribute": ""}),
)

METRICS = (
    *(replace(each, where=WHOLE, passes_only_with=("drafting.gain", 0.0)) for each in _OF_ERRORS),
    *(replace(each, where={**WHOLE, **each.where}) for each in _BESIDE_ERRORS),
    *OF_LABELS,
    *(Metric(*each, by=(POOLED,), optional=True) for each in _OF_REPETITION),
    Metric("cut_off", "Cut off", "Drafts that reached the token limit.", "lower", by=(POOLED,)),
)
