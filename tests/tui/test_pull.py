from pacs_studies import film, listed
from scripted_pacs import web_archive


async def test_a_pull_runs_as_a_job_and_ends_in_its_cohort(tui, vault, tmp_path):
    with web_archive([film("A1", "P1"), film("A2", "P2")]) as shelf:
        async with tui() as user:
            await user.sees("Cohorts")
            await user.press("p")
            await user.sees("Pull from a PACS")
            await user.fill("pacs", listed(tmp_path, "A1", "GONE", "A2"), "chest")
            await user.press("ctrl+s")
            await user.sees("not an archive's address")
            await user.press("up", "up", "up")
            await user.type(shelf.source)
            await user.press("ctrl+s")
            await user.sees("fetched: 2 of 3", "has no study for, 1: 3")
            await user.press("enter")
            await user.sees("Home ▸ Cohort chest")
            await user.press("escape", "p")
            await user.sees(shelf.source)
    assert len(vault.cohorts.load("chest").cases) == 2
