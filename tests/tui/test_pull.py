from enriched_wards import numbers_in, with_reports, year
from pacs_studies import film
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
