"""Reports and their labels, taken in through the ingest form."""

from exports import film
from hospital_reports import EFFUSION, NORMAL, oru


async def test_reports_come_first_and_label_the_images_that_follow(tui, vault, tmp_path):
    (ris := tmp_path / "ris").mkdir()
    messages = oru("A101", EFFUSION), oru("A102", NORMAL), oru("A103", NORMAL, status="P")
    (ris / "year.hl7").write_text("".join(messages))
    (ris / "A104.pdf").write_bytes(b"%PDF-1.4")
    film(tmp_path / "export/a", AccessionNumber="A101", PatientID="PA101")
    async with tui() as user:
        await user.sees("Press i")
        await user.press("i")
        await user.fill("", "", ris, "effusion", "chest")
        await user.press("enter")
        await user.sees("would have 2 reports", "effusion 1 1 0", "no version is final")
        assert vault.cohorts.names() == []
        await user.press("e")
        await user.sees("A104.pdf its text is only in a PDF")
        await user.press("escape", "i")
        await user.sees("no images yet", "Studies with a report: 2. With images too: 0.")

        await user.press("escape")
        await user.press("i")
        await user.fill(tmp_path / "export", "", "", "", "chest")
        await user.press("enter")
        await user.sees("Up to 1 image", "effusion 1 0 0")
        await user.press("i")
        await user.sees("1 image of 1 patient", "effusion 1 0 0", "With images too: 1")
