"""From a figure, and from a comparison, to drafts with their errors marked."""

from drafted_ward import build, draft
from overread.services.audit import case_lookup
from overread_tui.screens.runs.cases import CasesScreen
from overread_tui.screens.runs.compare import CompareScreen


async def test_enter_leads_to_a_draft_beside_its_report(tui, folders, vault, tmp_path):
    build(folders, vault, tmp_path)
    draft(vault, {}, "copyist")
    draft(vault)
    figure = case_lookup.find_metric(vault, None, "drafting.wrong_side", {})
    async with tui() as user:
        await user.sees("r-0002")
        await user.app.push_screen(CasesScreen(figure))
        await user.sees("by worst", "The judge found 3 errors")
        await user.press("enter")
        await user.sees("Signed report", "Draft", "Wrong side: pleural effusion", "[bold]#panic()")
        await user.press("d")
        await user.sees("With the image")
        assert "Signed report" not in user.screen
        assert user.app.focused.border_title == "With the image"
        await user.app.push_screen(CompareScreen("r-0001", "r-0002"))
        await user.sees("d Drafts")
        await user.press("d")
        await user.sees("is worse in 2, better in 0")
        await user.press("enter")
        await user.sees("First draft, r-0001", "Second draft, r-0002", "The judge found no error")
