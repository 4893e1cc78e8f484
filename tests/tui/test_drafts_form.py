"""A vendor's drafts, given in the form that starts an audit."""

from exports import Site, film
from hospital_reports import EFFUSION, NORMAL, oru
from overread.services.cohorts.reports.taking import ReportOptions


async def test_a_folder_of_drafts_is_estimated_with_its_cautions(tui, folders, vault, tmp_path):
    film(tmp_path / "export/a", AccessionNumber="A101", PatientID="PA101")
    (feed := tmp_path / "feed").mkdir()
    drafts = oru("A101", NORMAL, status="P", at="202503010900"), oru("B1", NORMAL, status="P")
    (feed / "day.hl7").write_text("".join([*drafts, oru("A101", EFFUSION)]))
    Site(folders, vault, tmp_path)(reports=ReportOptions([feed], ["effusion"]))
    async with tui(size=(120, 50)) as user:
        await user.sees("chest")
        await user.press("a")
        await user.sees("Cohort chest")
        await user.type("a vendor's drafted reports…")
        await user.press("down")
        await user.fill(feed)
        await user.type("the product saw them")
        await user.press("ctrl+s")
        await user.sees("about no case of the cohort: 1", "declared that the product saw prior")
