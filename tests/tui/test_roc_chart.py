"""The ROC curve on its probe's screen."""

from support import Scripted, faithful, run_audit


async def test_the_chart_follows_the_cursor_and_marks_the_threshold(tui, vault, chest):
    run_audit(vault, Scripted(faithful(chest)), probes=("factuality",), threshold={"effusion": 0.3})
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("Factuality")
        await user.click("Factuality", times=2)
        await user.sees("▸ Factuality")
        await user.press("right")
        await user.sees("Cardiomegaly: sensitivity against false alarms", "◆ its own answers")
        await user.sees("100% ┤◆•••", "0.5 100.0% 100.0%")
        await user.press("down")
        await user.sees("Effusion: sensitivity against false alarms", "◆ as judged at 0.3")
