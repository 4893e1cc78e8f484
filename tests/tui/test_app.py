import pytest
from textual.widgets import DataTable, Static

from overread.site.ingest import ingest
from overread_tui.app import OverreadApp
from overread_tui.screens import runs
from overread_tui.screens.figures import FiguresScreen
from overread_tui.screens.unlock import UnlockScreen
from support import PASSPHRASE, Scripted, faithful, run_audit


async def settle(pilot, *keys):
    await pilot.press(*keys)
    for _ in range(3):
        await pilot.pause()
        await pilot.app.workers.wait_for_complete()


def rows(table):
    return [[str(cell) for cell in table.get_row_at(n)] for n in range(table.row_count)]


def text(app, selector):
    return str(app.screen.query_one(selector, Static).content)


async def test_it_opens_on_the_runs_and_leads_to_their_figures(chest, vault, folders):
    run_audit(vault, Scripted(lambda _: "yes", "agreeable"))
    run_audit(vault, Scripted(faithful(chest)))
    async with OverreadApp(folders, "ada", PASSPHRASE).run_test(size=(80, 24)) as pilot:
        app = pilot.app
        await settle(pilot)
        assert [row[0] for row in rows(app.focused)] == ["r-0002", "r-0001"]
        await settle(pilot, "down", "enter")
        assert isinstance(app.screen, FiguresScreen)
        label, value, _, count, patients, _ = rows(app.focused)[0]
        assert (label, value, count, patients) == ("Accuracy", "50.0%", "24/48", "12")
        assert app.focused.virtual_size.width <= app.focused.scrollable_content_region.width
        await settle(pilot, "right")
        assert text(app, "#meaning").startswith("Refused:")
        await settle(pilot, "escape")
        assert isinstance(app.screen, runs.RunsScreen)
        assert "Screenshot" not in [c.title for c in app.get_system_commands(app.screen)]
    assert list(vault.log.entries())[-1]["detail"] == {"run": "r-0001"}


async def test_it_asks_for_the_passphrase_and_says_what_to_do_next(vault, folders):
    async with OverreadApp(folders, "ada").run_test() as pilot:
        await settle(pilot, *"wrong", "enter")
        assert isinstance(pilot.app.screen, UnlockScreen)
        assert "is wrong" in text(pilot.app, "#problem")
        await settle(pilot, *PASSPHRASE, "enter")
        assert "overread audit" in text(pilot.app, "#hint")


async def test_markup_and_escape_codes_stay_text(vault, folders, studies, tmp_path):
    (sheet := tmp_path / "odd.csv").write_text("Accession,[/inst]\x1b[2j\nS0000000,1\n")
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    run_audit(vault, Scripted(lambda _: "yes"))
    async with OverreadApp(folders, "ada", PASSPHRASE).run_test() as pilot:
        await settle(pilot)
        await settle(pilot, "enter")
        await settle(pilot, "down")
        assert rows(pilot.app.screen.query(DataTable).first())[1][0] == "  [/inst]\ufffd[2j"
        assert "[/inst]" in text(pilot.app, "#meaning")


async def test_a_crash_prints_no_variable_and_no_message(vault, folders, monkeypatch, capfd):
    def crash(_):
        patient = "Okapi"[::-1]
        raise ValueError(patient)

    async def use():
        async with app.run_test() as pilot:
            await settle(pilot)

    monkeypatch.setattr(runs, "overview", crash)
    app = OverreadApp(folders, "ada", PASSPHRASE)
    with pytest.raises(Exception, match="ValueError"):
        await use()
    printed = "".join(capfd.readouterr())
    assert "overread has a bug: ValueError" in printed
    assert "ipakO" not in printed
    assert app.return_code == 70
