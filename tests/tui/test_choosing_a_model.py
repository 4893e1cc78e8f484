"""Ranking runs, opening a regression, and handing over the cases and a model card."""

from rivals import build_rivals_ward, erring
from wards import audit, opened


async def test_runs_are_ranked_down_to_a_regression_and_exported(
    tui, made_once, folders, tmp_path, monkeypatch
):
    vault = opened(made_once("rivals", build_rivals_ward) / "site", folders)
    audit(vault, erring(lambda item, _: item.gold == "no" or item.case.view == "AP"), name="poor")
    audit(vault, erring(lambda item, _: item.gold == "no"), name="eager")
    audit(vault, erring(lambda i, _: i.gold == "yes" and i.case.view == "AP"), name="strict")
    vault.close()
    monkeypatch.chdir(tmp_path)
    async with tui() as user:
        await user.sees("strict chest 50% 100%")
        await user.press("d")
        await user.sees("Rank all")
        await user.press("a")
        await user.sees(
            "r-0003 (strict) ranks first", "2 r-0002 eager 50.0%", "r-0003 r-0002 +25.0"
        )
        await user.press("enter")
        await user.sees("▼ Sensitivity for pneumothorax where view is AP fell from 100.0% to 0.0%")
        await user.press("enter")
        await user.sees("48 cases")
        await user.press("escape", "escape", "escape", "enter")
        await user.sees("e Export")
        await user.press("e", "enter", "down", "down", "enter", "ctrl+s")
        await user.sees("Write every case?", "unencrypted")
        await user.press("y")
        await user.sees("Exported", "Rows 96")
        await user.press("escape", "e", "enter", "end", "enter", "ctrl+s")
        await user.sees("Exported", "Not stated.")
    assert {"cases-r-0003.csv", "card-r-0003.xml"} <= {path.name for path in tmp_path.iterdir()}
