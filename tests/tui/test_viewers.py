"""Whole studies on the case and grading screens, and what a profile would send."""

from dataclasses import replace

from overread.services.review import grading, offline
from overread_tui.widgets.gallery import Gallery
from page_grades import page_in, write_grades
from shown_studies import PROSE, SYSTEM, audit_films, audit_volumes
from support import Scripted, plain_judge, run_audit


async def begin_grading(user):
    await user.sees("r-0001")
    await user.press("enter")
    await user.sees("b Review")
    await user.press("b")
    await user.sees("unchecked")


async def test_a_volume_is_stepped_through_with_one_slice_in_memory(tui, folders, vault):
    audit_volumes(folders, vault)
    async with tui() as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("Factuality")
        await user.click("Factuality", times=2)
        await user.sees("▸ Factuality")
        await user.press("enter")
        await user.sees("by worst")
        await user.press("enter")
        await user.sees("Axial CT", "slice 3 of 5 (5 of 9 in the series)")
        await user.press("full_stop", "w")
        await user.sees("slice 4 of 5", "window 0 to 255 HU (not as sent)")
        [image] = user.app.screen.query_one(Gallery).loaded.values()
        assert image.convert("L").getpixel((0, 0)) == 120
        await user.press("v")
        await user.sees("Whole study", "slice 7 of 9, shown to the model")
        await user.press("comma")
        await user.sees("slice 6 of 9, NOT shown to the model")


async def test_a_reviewer_sees_every_film_and_the_reply_but_not_the_model(tui, folders, vault):
    audit_films(folders, vault)
    async with tui() as user:
        await begin_grading(user)
        await user.press("enter")
        await user.sees("[1] Current", "[2] Current", "[3] Prior", "Fever", PROSE)
        assert "secret-model" not in user.screen
        await user.press("2")
        await user.sees("Last answer: no")
        await user.press("backspace")
        await user.sees("You answered: no")


async def test_ten_is_typed_whole_and_a_marked_sentence_is_in_view(tui, vault, chest, monkeypatch):
    model = Scripted(lambda request: f"Clear {request.image.digest[:6]}.")
    run_audit(vault, model, plain_judge().handle, probes=("overcaution",), limit=3)
    filler, given, item_of = "The bones are intact. " * 200, [], grading.item_of
    changes = {
        "shown": (("Finding", "effusion"), ("Report", f"{filler}No effusion. {filler}")),
        "marks": ((len(filler), len(filler) + 12),),
        "answers": {**{str(mark): "" for mark in range(1, 11)}, "unsure": "I cannot tell"},
        "stacks": (),
    }
    monkeypatch.setattr(grading, "item_of", lambda *drawn: replace(item_of(*drawn), **changes))
    monkeypatch.setattr(grading, "grade", lambda vault, item, answer: given.append(answer))
    async with tui() as user:
        await begin_grading(user)
        await user.press("enter")
        await user.sees("deciding sentence", "No effusion.")
        await user.press("1", "0")
        await user.sees("Last answer: 10")
        await user.press("1", "7")
        await user.sees("17 is not an answer")
        await user.press("1", "enter")
        await user.sees("Last answer: 1 ")
    assert given == ["10", "1"]


async def test_the_form_for_an_audit_shows_what_a_case_would_send(tui, vault, chest):
    async with tui() as user:
        await user.sees("chest")
        await user.press("a")
        await user.sees("Cohort chest")
        await user.click("the plan's, or overread's own prompts")
        await user.type("medgemma-1.5-chest")
        await user.press("ctrl+r")
        await user.sees(f"System | {SYSTEM}", "[image 1: frontal, 64 x 64]", "lacks: prior")


async def test_an_import_says_what_it_refused(tui, vault, chest, tmp_path, monkeypatch):
    run_audit(vault, Scripted(lambda request: "Clear."), probes=("overcaution",), limit=1)
    page = page_in(vault, offline.export(vault, None, tmp_path / "page.html", "dr-rao").out)
    vault.reviews.unblind(["dr-rao"], [page.exchanges[0]])
    (folder := tmp_path / "returned").mkdir()
    write_grades(folder / "grades.json", page, answers=["no"], times=[1])
    monkeypatch.chdir(folder)
    async with tui() as user:
        await begin_grading(user)
        await user.press("i")
        await user.sees("grades.json")
        await user.press("end", "enter")
        await user.sees("1 answer was refused: number 1 on the page")
