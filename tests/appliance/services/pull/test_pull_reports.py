"""A pull into a cohort that so far has only reports."""

from pydicom import dcmread

from hospital_reports import EFFUSION, NORMAL, oru, structured
from overread.core.cohort_counts import LabelCounts
from overread.services.cohorts.reports.taking import ReportOptions
from pacs_studies import film, pull
from scripted_pacs import web_archive


def test_pulled_studies_get_their_reports_and_may_bring_their_own(site, folders, vault):
    messages = oru("A101", EFFUSION), oru("A102", NORMAL), oru("A104", NORMAL)
    (year := site.scratch / "year.hl7").write_text("".join(messages))
    site(paths=[], reports=ReportOptions([year], ["effusion"]))
    films = [film(number, f"P{number}") for number in ("A101", "A102", "A103")]
    own = {name: films[2][name].value for name in ("StudyInstanceUID", "StudyDate", "StudyTime")}
    report = dcmread(structured(site.scratch / "sr", "A103", EFFUSION, **own))
    with web_archive([*films, report]) as shelf:
        summary = pull(folders, vault, shelf.source, "A101", "A102", "A103")
    assert summary.findings == {"effusion": LabelCounts(positive=2, negative=1, unlabelled=0)}
    assert (summary.study_reports.studies, summary.study_reports.with_images) == (4, 3)
    assert summary.excluded == []
    assert {(e.case.report, e.gold) for e in site.cohort.items} == {
        (EFFUSION, "yes"),
        (NORMAL, "no"),
    }
