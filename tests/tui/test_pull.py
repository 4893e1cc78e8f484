from enriched_wards import numbers_in, with_reports, year
from overread.services.jobs import processes
from overread_tui.screens.cohorts.pull import PullScreen
from pacs_studies import film, listed
from scripted_pacs import web_archive


async def test_a_list_is_pulled_as_a_job_and_meets_its_reports(
    tui, folders, vault, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with_reports(folders, vault, tmp_path, year(3))
    with web_archive([film(f"00{n:04}", f"P{n}") for n in (0, 1)]) as shelf:
        async with tui() as user:
            await user.sees("No cohort has images")
            await user.press("tab", "enter")
            await user.sees("Choose studies")
            await user.press("s", "ctrl+s")
            await user.sees("would have")
            await user.press("w")
            await user.sees("Wrote")
            await user.press("p")
            await user.sees("Pull from a PACS")
            await user.type("pacs")
            await user.press("ctrl+s")
            await user.sees("not an archive's address")
            await user.type(shelf.source)
            shelf.status = 401
            await user.press("ctrl+s")
            await user.sees("wants credentials", "start it again")
            shelf.status = 200
            await user.press("enter")
            await user.sees("Pull from a PACS", shelf.source)
            await user.press("ctrl+s")
            row = numbers_in(tmp_path / "accessions-chest.csv").index(2) + 2
            await user.sees("fetched: 2 of 3", f"has no study for, 1: {row}")
            await user.press("enter")
            await user.sees("Cohort chest", "pneumothorax 1 1 0")


async def test_the_form_sends_again_retries_and_timeout(tui, vault, tmp_path, monkeypatch):
    sent = []
    monkeypatch.setattr(processes, "launch", lambda _, job, __: sent.append(job.pull))
    async with tui() as user:
        await user.sees("Home")
        await user.app.push_screen(form := PullScreen("chest", None, listed(tmp_path, "A1")))
        await user.sees("Pull from a PACS")
        await user.type("dicom://PACS@127.0.0.1:104")
        await user.press("ctrl+e")
        await user.sees("Fetch only what is missing", "Retries 5", "Timeout 120")
        form._fetch.control.value, form._timeout.control.value = "everything again", "600"
        form._retries.control.value = "101"
        await user.press("ctrl+s")
        await user.sees("Give a number up to 100.")
        form._retries.control.value = "0"
        await user.press("ctrl+s")
        await user.sees("The pull has stopped")
    assert [(each.again, each.retries, each.timeout) for each in sent] == [(True, 0, 600)]
