"""A pull into a cohort that so far has only reports."""

import pytest
from pydicom import dcmread

from hospital_reports import EFFUSION, NORMAL, oru, structured
from overread.core.cohort_counts import LabelCounts
from overread.core.errors import OverreadError
from overread.services.cohorts.choosing import forget
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.pull.pulling import prepare, run_pull
from overread.services.pull.spec import PullSpec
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


def test_with_no_sheet_it_pulls_the_list_that_the_vault_keeps(site, folders, vault, overread):
    numbers = [f"A10{n}" for n in range(6)]
    messages = (oru(each, EFFUSION if each == "A103" else NORMAL) for each in numbers)
    (year := site.scratch / "year.hl7").write_text("".join(messages))
    site(paths=[], reports=ReportOptions([year], ["effusion"]))
    made = overread("plan", "new", "p.toml", "--cohort", "chest", "--use", "flagging", "--adopt")
    assert made.stdout.count("Next:") == made.stdout.count("Next: overread cohort") == 1
    assert overread.json("cohort", "chest", "--patients", "2", "--keep")["out"] is None
    with web_archive([film(each, f"P{each}") for each in numbers]) as shelf:
        spec = PullSpec(source=shelf.source, accessions=None, cohort="chest", rate=1e5)
        summary = run_pull(folders, vault, prepare(folders, spec))
        assert summary.findings == {"effusion": LabelCounts(positive=1, negative=2, unlabelled=0)}
        forget(vault, "chest")
        with pytest.raises(OverreadError, match="has no list"):
            run_pull(folders, vault, prepare(folders, spec))
