"""This module explains an ingest that was given files and took no image or report from them."""

from collections import Counter
from collections.abc import Collection

from overread.core.errors import OverreadError
from overread.ingest.exclusion import Reason
from overread.services.cohorts.header_scan import HeaderScan
from overread.services.cohorts.summaries import IngestPreview, IngestSummary


def require_filters_to_leave_an_image(header_scan: HeaderScan) -> None:
    """Refuse before anything is stored, so that a mistyped filter leaves no empty cohort behind."""
    reasons = [header_scan.excluded.get(each.source) for each in header_scan.found]
    if not all(reasons):
        return
    left_out = dict(header_scan.excluded)
    for series in header_scan.series.values():  # one header stands for all its slices
        for source in series.sources:
            left_out.setdefault(source, left_out[series.scanned[0]])
    if Reason.FILTERED in reasons:
        raise OverreadError(
            "The filters on modality, view, body part and month leave no image, so nothing was "
            f"stored. {_counted(left_out.values())}",
            remedy="Check --modality, --view, --body-part and --month. Add `unknown` to one of the "
            "first three to take the files that do not say.",
        )
    if Reason.OTHER_SPLIT in reasons and not header_scan.instances:
        raise OverreadError(
            "The split leaves no image, so nothing was stored. " + _counted(left_out.values()),
            remedy="Check --split, and that these are the images of that split.",
        )


def no_image(summary: IngestSummary | IngestPreview) -> OverreadError | None:
    """Return the failure of an ingest after which its cohort has no image, not even a held one.

    Reports may come before their images, so an export of nothing but reports is no failure.
    """
    reasons = [each.reason for each in summary.excluded]
    is_held = isinstance(summary, IngestSummary) and summary.held
    has_only_reports = summary.study_reports and {*reasons} <= {Reason.NOT_AN_IMAGE}
    if summary.images or is_held or has_only_reports:
        return None
    return OverreadError(
        f"No file gives an image, so cohort {summary.cohort} has none. {_counted(reasons)}".strip(),
        remedy="Give the films that were read, as DICOM, PNG or JPEG. `overread preview FILE` "
        "tries one file.",
    )


def no_report(summary: IngestSummary | IngestPreview) -> OverreadError | None:
    """Return the failure of an ingest whose files of reports were all passed over."""
    if not (read := summary.reports_read) or read.versions or not read.passed_over:
        return None
    return OverreadError(
        "No file gives a report.",
        remedy="Give a sheet with an accession number and a Report column, HL7, FHIR, DICOM SR, "
        "or text files that are named by accession number.",
    )


def _counted(reasons: Collection[Reason]) -> str:
    counts = "; ".join(f"{n:,} since {why.meaning}" for why, n in Counter(reasons).most_common())
    return counts and f"Files left out: {counts}."
