"""Sets a run's results beside a vendor's card, so that each statement shows whose it is."""

from overread.analysis.results import Results
from overread.core.errors import OverreadError
from overread.report.chai.card import KEY_METRICS, Card, MetricResult, as_xml, path_of
from overread.report.chai.local_audit import WRITTEN_BY, local_card, model_name

OURS, THEIRS = "Local audit", "Vendor's claim, not verified by the local audit"
NOT_STATED = "Not stated."

_NAME, _SUMMARY = path_of("ModelName"), path_of("Summary")
_NOTHING_MEASURED = MetricResult(f"{OURS}: no result", '{"kind":"single","value":null}')


def model_card(results: Results, vendor: Card | None) -> tuple[bytes, int]:
    """Return the card as XML, and the number of the run's figures on it.

    The vendor's words come last in each element, so none of them can pass for the audit's.
    """
    ours, theirs = local_card(results), vendor or Card()
    if WRITTEN_BY in theirs.texts.get(_SUMMARY, ""):
        raise OverreadError(
            "That card came from an earlier export, so its results would pass for the vendor's.",
            remedy="Give the card as the vendor sent it.",
        )
    texts = {path: f"{OURS}: {text}" for path, text in ours.texts.items() if text}
    if vendor:
        texts[_SUMMARY] += (
            " The basic information and the keywords are from the vendor's card. The audit did not "
            "verify that the card is about the model that it tested."
            + (" The vendor's signature no longer applies, and is left out." * vendor.is_signed)
        )
    for path, text in theirs.texts.items():
        claim = text if path.startswith("BasicInfo/") else f"{THEIRS}: {text}"
        texts[path] = f"{texts[path]}\n\n{claim}" if path in texts else claim
    texts.setdefault(_NAME, model_name(results))
    listed = {
        section: [
            *(each._replace(label=f"{OURS}: {each.label}") for each in ours.results[section]),
            *(e._replace(label=f"{THEIRS}: {e.label}") for e in theirs.results.get(section, ())),
        ]
        or [_NOTHING_MEASURED]
        for section in KEY_METRICS
    }
    systems = path_of("EHRCompatibility")
    lists = {**theirs.lists, systems: [f"{THEIRS}: {e}" for e in theirs.lists.get(systems, ())]}
    return as_xml(Card(texts, lists, listed), NOT_STATED), sum(map(len, ours.results.values()))
