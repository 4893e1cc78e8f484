from enriched_wards import numbers_in, with_reports, year


async def test_a_plan_is_written_and_its_list_drawn(tui, folders, vault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_reports(folders, vault, tmp_path, year(300))
    async with tui() as user:
        await user.sees("chest")
        await user.press("tab", "enter")
        await user.sees("choose the studies to pull")
        await user.press("s")
        await user.sees("Choose studies", "example limits")
        await user.press("ctrl+n")
        await user.sees("Use flagging")
        await user.press("ctrl+n")
        await user.sees("An overread plan")
        await user.press("ctrl+s")
        await user.sees("Saved, and valid")
        await user.press("escape", "ctrl+s")
        await user.sees("would have", "pneumothorax 30 270 0 10.0%", "Probably too few")
        assert vault.enrichments.get("chest") is None
        await user.press("w")
        await user.sees("Wrote")
        assert (
            len(numbers_in(tmp_path / "accessions-chest.csv"))
            == vault.enrichments.get("chest").listed
        )
        await user.press("escape", "ctrl+s")
        await user.sees("would have")
        await user.press("w")
        await user.sees("exists", "already.")
        await user.press("f")
        await user.sees("Forget the list?")
        await user.press("y")
        await user.sees("would have")
    assert vault.enrichments.get("chest") is None
