"""What holds on every screen: the lock, roles, plain terminals, the mouse and a crash."""

import json
import os
import re

import pytest

from overread.report.signed_report import SignedReport, VerifiedSignature
from overread.services import inventory
from overread.services.admin import users
from overread.services.cohorts.ingest import ingest
from overread_tui.graphics import Sixels
from overread_tui.screens.reports.signed import SignedScreen
from overread_tui.terminal import Terminal
from support import DATA, PASSPHRASE, Scripted, run_audit

HOSTILE = "[/INST] [b]x[/b] \x1b[2J\x1b]0;title\x07 [@click=app.quit]yes"


@pytest.fixture
def run(vault, chest):
    return run_audit(vault, Scripted(lambda _: "Yes, Okapi"), probes=("factuality",))


async def to_a_case(user):
    await user.sees("r-0001")
    await user.press("enter")
    await user.sees("Factuality")
    await user.press("enter")
    await user.sees("Main figures")
    await user.press("enter")
    await user.sees("by worst")
    await user.press("enter")
    await user.sees("Model's answer", "With the image")


@pytest.mark.slow
async def test_it_locks_when_idle_and_keeps_the_place_for_the_same_user(tui, vault, run):
    users.add(vault, "bo", ["auditor"], "another passphrase")
    async with tui() as user:
        await to_a_case(user)
        await user.sees("Okapi")
        user.app._last_activity -= 601
        await user.sees("no key was pressed")
        for key in ("escape", "ctrl+p", "ctrl+l", "f1", "escape"):
            await user.press(key)
            assert not re.search("Okapi|r-0001", user.screen)
        vault.rotate()  # which needs the UI to have let go of the vault
        await user.fill("wrong")
        await user.sees("is wrong")
        await user.fill(PASSPHRASE)
        await user.sees("Okapi")

        await user.press("ctrl+l", "up")
        await user.fill("bo", "another passphrase")
        await user.sees("Cohorts", "r-0001")
        assert len(user.app.screen_stack) == 2


@pytest.mark.slow
async def test_roles_apply_as_in_the_commands(tui, vault, run):
    users.add(vault, "bo", ["auditor"], PASSPHRASE)
    async with tui("bo") as user:
        await user.sees("r-0001")
        await user.press("i")
        await user.sees("it takes the operator role")
        await user.press("enter")
        await user.sees("Factuality")
        await user.press("s")
        await user.sees("it takes the signer role")
        await user.press("enter")
        await user.sees("Accuracy * 50.0%")
        await user.press("enter")
        await user.sees("bo may not do this (case.view)")
    refused = [e.detail["wanted"] for e in vault.log.entries() if e.action == "access.refuse"]
    assert refused == ["ingest.begin", "report.sign", "case.view"]


@pytest.mark.slow
async def test_markup_and_escape_codes_stay_text(tui, vault, folders, studies, tmp_path):
    (sheet := tmp_path / "odd.csv").write_text("Accession,[/inst]\x1b[2j\nS0000000,1\n")
    ingest(folders, vault, "chest", [studies / "dicom"], labels=sheet)
    run_audit(vault, Scripted(lambda _: HOSTILE, "[/model]"), probes=("factuality",))
    async with tui(size=(160, 50)) as user:
        await to_a_case(user)
        await user.sees("[/INST] [b]x[/b] \ufffd[2J\ufffd]0;title\ufffd", "[/inst]\ufffd[2j")
        assert "\x1b" not in user.screen
        await user.press("escape", "slash")
        await user.fill("[/inst]")
        await user.sees("1 of 1 case, with")


async def test_the_name_of_a_picked_file_stays_text(tui, vault, tmp_path):
    (drive := tmp_path / "drive").mkdir()
    (odd := drive / os.fsdecode(b"M\xfcller\x1b[2J.dcm")).touch()
    async with tui() as user:
        await user.sees("Press i")
        await user.press("i")
        await user.type(drive)
        await user.press("ctrl+o")
        await user.sees("M\ufffdller")
        await user.press("end", "enter")
        await user.sees("Label sheet", "M\ufffdller\ufffd[2J.dcm")
        assert user.app.focused.value == str(odd)


async def test_a_signer_cannot_write_a_line_that_vouches_for_them(tui, vault):
    forged = "Identity   vouched for by a fingerprint that you trust"
    report = json.loads((DATA / "report-v1/report.json").read_text())
    stated = {"signer": f"eve\n{forged}", "conditions": [f"None\n{forged}"]}
    stated["time"] = "2001-01-01T00:00:00Z"
    signer = VerifiedSignature(
        **report["signature"] | stated, sha256="", vouched=False, certified=False
    )
    async with tui() as user:
        await user.sees("Press i")
        user.app.push_screen(SignedScreen(SignedReport(report, [signer]), DATA, checked=True))
        await user.sees("NOT VOUCHED FOR", "Warning: A clock was wrong")
        assert len([line for line in user.lines if line.lstrip("│ ").startswith("Identity")]) == 1


@pytest.mark.slow
async def test_a_plain_terminal_gets_ascii_and_no_colour(tui, run, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with tui(terminal=Terminal(ascii=True)) as user:
        await to_a_case(user)
        for _ in range(5):
            drawn = user.app.screen._compositor.render_full_update().render_segments(
                user.app.console
            )
            assert drawn.isascii()
            assert not re.search(r"\x1b\[[\d;]*\b(3[0-8]|4[0-8]|9[0-7])\b[\d;]*m", drawn)
            await user.press("escape")
        assert re.search("> r-0001", user.screen)  # the cursor is a mark as well


async def test_sixels_select_each_colour_and_are_forgotten_at_the_lock(tui, run):
    """This pins the private parts of textual-image that `graphics` builds on."""
    async with tui(terminal=Terminal(graphics=Sixels)) as user:
        await to_a_case(user)
        pixels = user.app.screen.query_one(Sixels)
        [*_, drawn] = pixels.children[0].render_lines(pixels.size.region)
        defined = re.findall(r"(#\d+);2;\d+;\d+;\d+(#\d+)?", drawn.text)
        assert len(defined) > 20
        assert all(colour == selected for colour, selected in defined)
        await user.press("ctrl+l")
        assert pixels.image is None


@pytest.mark.slow
async def test_the_mouse_help_and_the_palette(tui, run):
    async with tui() as user:
        await user.sees("r-0001")
        await user.click("r-0001", times=2)
        await user.sees("Probes")
        await user.click("? Help")
        await user.sees("whole 95% interval", "Write this run's report")
        await user.press("escape")
        offered = [command.title for command in user.app.get_system_commands(user.app.screen)]
        assert {"Sign", "Ingest", "Theme"} <= set(offered)
        assert not any("screenshot" in title.lower() for title in offered)
        await user.press("ctrl+p", *"health")
        await user.sees("Check this machine")
        await user.press("enter")
        await user.sees("Home ▸ Health", "ONNX Runtime")
        await user.press("ctrl+t")
        assert user.app.theme != "dark"


async def test_a_crash_prints_no_variable_and_no_message(tui, vault, monkeypatch, capfd):
    def crash(_):
        patient = "Okapi"[::-1]
        raise ValueError(patient)

    async def use():
        async with tui() as user:
            apps.append(user.app)
            await user.app._exception_event.wait()

    apps = []
    monkeypatch.setattr(inventory, "cohorts", crash)
    with pytest.raises(Exception, match="ValueError"):
        await use()
    printed = "".join(capfd.readouterr())
    assert "overread has a bug: ValueError" in printed
    assert "ipakO" not in printed
    assert apps[0].return_code == 70
