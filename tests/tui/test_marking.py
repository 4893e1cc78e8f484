"""A radiologist marks drafts in the UI."""

from marked_drafts import build
from overread.core.draft_errors import ERRORS
from overread.services.review import grading, sampling, submissions
from overread.vault import store
from support import PASSPHRASE


async def test_a_reviewer_marks_a_draft_by_keys(tui, tmp_path):
    vault = store.unlock(build(tmp_path, 2), None, PASSPHRASE)
    sampling.draw(vault, None, tasks=[ERRORS])
    items = submissions.items(vault, None)
    [wanted] = [
        each.id for each in items if "Small left" in each.reply and "right" in each.reference
    ]
    for item in items:
        if item.id != wanted:
            grading.grade(vault, item.id, "none")
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("b Review")
        await user.press("b")
        await user.sees("errors", "unchecked")
        await user.press("enter")
        await user.sees("Signed report", "Draft, 1 left", "Small left")
        await user.press("enter")
        await user.sees("Nothing is marked")
        await user.press("3")
        await user.sees("That is marked in the draft")
        await user.press("f", "1", "tab", "3", "down", "2", "2", "n")
        await user.sees("✗ Missed: atelectasis", "Done: 2 marked", "Take the marks off first")
        await user.press("enter")
        await user.sees("The judge's tasks")
    assert vault.reviews.answers("ada")[wanted] == "missed:atelectasis; wrong_side:pleural effusion"
    vault.close()
