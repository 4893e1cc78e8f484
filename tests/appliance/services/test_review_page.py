"""The offline page, in Chromium and in Firefox, and the import of its grades."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import browsers
import marked_drafts
import reported_wards
from overread.core.errors import OverreadError
from overread.services.audit.viewing import view_results
from overread.services.review import grading, offline, sampling
from overread.vault import store
from shown_studies import audit_volumes
from support import PASSPHRASE, Scripted, run_audit
from wards import audit

pytestmark = pytest.mark.slow

HOSTILE = (
    "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
    "${style} $script <!-- Okapi 胸部"
)
MARKS = {str(mark): "" for mark in range(1, 11)} | {"unsure": "I cannot tell"}
ENDING = {"abstained": "It declines", "unreadable": "It gives none", "unsure": "I cannot tell"}


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as started:
        yield started


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browsers.firefox(tmp_path_factory.mktemp("firefox")) as started:
        yield started


@pytest.fixture(autouse=True)
def cheap_passphrase(monkeypatch, request):
    if request.node.originalname != "test_a_wrong_passphrase_or_a_cut_file_shows_nothing":
        monkeypatch.setattr(offline, "ITERATIONS", 1000)


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def export(chest, vault, tmp_path, monkeypatch):
    """Export three replies, or one for each set of changes to what the reviewer is shown."""

    def exported(*changes):
        model = Scripted(
            lambda request: f"The lungs are clear. {request.image.digest} {HOSTILE}", "secret-model"
        )
        run_audit(vault, model, probes=("overcaution",), limit=len(changes) or 3)
        if changes:
            each, item_of = iter(changes), grading.item_of
            monkeypatch.setattr(grading, "item_of", lambda *a: replace(item_of(*a), **next(each)))
        return offline.export(vault, None, tmp_path / "review.html", "dr-rao")

    return exported


def unlock(browser, exported, passphrase=None, **options):
    browser.visit(Path(exported.out), **options)
    typed = passphrase or exported.passphrase.lower().replace("-", " ")
    browser.of("#passphrase", f"it.value = '{typed}'")
    browser.click("#open")


def start(browser, exported, **options):
    unlock(browser, exported, **options)
    browser.sees("#welcome", "A review for dr-rao")
    browser.press("Enter")


def save(browser, path):
    browser.download("#save", path)
    browser.sees("#saving", "This page cannot see whether it did")
    browser.click("#close-saving")
    return path


def test_a_clinician_grades_over_two_days_and_the_grades_come_back(
    browser, export, vault, tmp_path
):
    exported = export()
    items = [grading.item_of(vault, drawn) for drawn in sampling.waiting(vault, None)]
    unlock(browser, exported)
    browser.sees("#introduction", "3 replies of the model: Does the reply decline to answer?")
    browser.type("1")  # the introduction covers the reply, so this grades nothing
    browser.click("#start")
    assert browser.text(".reply") == dict(items[0].shown)["Reply"]
    browsers.eventually(lambda: browser.of(".film", "it.naturalWidth") == 64)
    assert (browser.text("#left"), browser.of("#forward", "it.disabled")) == ("3 left", True)
    browser.type("1")
    assert browser.text("#given") == "Your answer to reply 1: Yes"
    early = save(browser, tmp_path / "early.json")
    browser.click("#back")
    assert browser.text("#given") == "You answered: Yes"
    browser.click("[data-answer=no]", times=2)
    assert (browser.text("#place"), browser.text("#kept")) == ("Reply 2 of 3", "1 answer not saved")
    corrected = save(browser, tmp_path / "corrected.json")
    assert browser.run("document.title") == "overread review"

    unlock(browser, exported)
    browser.sees("#start", "Start")
    browser.choose("#file", early)
    browser.sees("#loaded", "1 of 3 are graded")
    browser.choose("#file", corrected)
    browser.sees("#loaded", "It replaced 1 earlier answer")
    browser.choose("#file", early)
    browser.sees("#loaded", "the latest stands")
    browser.choose("#file", Path(exported.out))
    browser.sees("#loaded", "Nothing was loaded")
    browser.click("#start")
    browser.press("?", "Home")
    assert (browser.text("#place"), browser.text("#left")) == ("Reply 1 of 3", "1 left")
    browser.click("#ungraded")
    browser.type("1")
    assert browser.text("#place") == "All graded"
    browser.download("#save", grades := tmp_path / "grades.json")
    browser.choose("#file", corrected)
    browser.sees("#checked", "lacks your latest answers")
    assert browser.text("#kept") == "Download not checked"
    browser.choose("#file", grades)
    browser.sees("#kept", "3 answers saved")

    news = [offline.import_grades(vault, file).new for file in (early, grades, grades, early)]
    assert news == [1, 3, 0, 0]
    answers = vault.reviews.answers("dr-rao")
    assert [answers[item.id] for item in items] == ["no", "unsure", "yes"]
    assert grading.agreement(vault, None)["refusal"].agreement.value == 0.5


def test_answers_keep_their_places_and_ten_is_typed_whole(browser, export):
    long = "A large pleural effusion on the left, with collapse of the lower lobe. " * 2
    short = {"task": "reading", "answers": {"yes": "Yes", "no": "No"} | ENDING}
    longer = {"task": "reading", "answers": {"A": long, "B": "b", "C": "c"} | ENDING}
    longer["shown"] = (("Instructions", long * 20), ("Question", "Which?"), ("Reply", long * 20))
    mark = {"task": "grade", "answers": MARKS}
    start(browser, export(short, longer, mark, mark))

    def places():
        keys = ("[data-key='1']", "[data-key='2']", "[data-answer=abstained]", "#back", "#save")
        assert all(map(browser.can_reach, (*keys, "[data-key='?']", "#context p:last-child")))
        return [browser.box(key) for key in keys]

    for size in ((1280, 720), (768, 950)):
        browser.resize(*size)
        browser.press("Home")
        before = places()
        browser.type("4")
        assert (browser.text("#given"), places()) == ("Your answer to reply 1: It declines", before)
        assert browser.can_reach(".frame")

    browser.type("3")
    browser.sees("#new-task", "The question changes here")
    browser.press("1", "Enter", "1")
    assert (browser.text("#place"), browser.text("#left")) == ("Reply 3 of 4", "2 left")
    browser.type("0")
    assert browser.text("#given") == "Your answer to reply 3: 10 out of 10"
    for typed in ("0", "17"):
        browser.type(typed)
        assert browser.text("#given") == f"{typed} is not an answer. Nothing was recorded."
    browser.press("1", "Enter")
    assert browser.text("#given") == "Your answer to reply 4: 1 out of 10"


def test_an_image_is_panned_zoomed_and_toned_and_the_next_starts_afresh(browser, export):
    start(browser, export())
    browsers.eventually(lambda: browser.of(".film", "it.naturalWidth"))
    whole, (x, y) = browser.box(".film"), browser.centre(".frame")

    def view():
        box = browser.box(".film")
        return round(box["width"] / whole["width"], 2), browser.of(".film", "it.style.filter")

    plain = view()
    browser.click("#zoom-in")
    browser.type("+")
    browser.drag((x, y), (x + 50, y - 30))
    assert (view()[0], browser.centre(".film")) == (1.96, pytest.approx((x + 50, y - 30), abs=1))
    browser.scroll((x, y), -100)
    browsers.eventually(lambda: view()[0] > 2)
    browser.drag((x, y), (x + 75, y + 30), "right")
    assert view()[1] == "brightness(0.8) contrast(1.5)"
    browser.click("#reset")
    assert (view(), browser.box(".film")) == (plain, whole)
    browser.click("#contrast")
    browser.type("+")
    assert view()[1] != plain[1]
    browser.type("2")
    browsers.eventually(lambda: browser.of(".film", "it.naturalWidth"))
    assert view() == plain


def test_a_label_is_graded_from_its_marked_report(browser, folders, vault, tmp_path, monkeypatch):
    # The letter takes two of JavaScript's characters, and must not shift the mark.
    filler = "\U0001d4d0 is a name." + " The bones are intact." * 400
    studies = [
        (f"FINDINGS: {filler} There is a large effusion. Film {n}.", "y", "y") for n in (1, 2)
    ]
    monkeypatch.setattr(reported_wards, "report", lambda text, *_: text)
    reported_wards.build(folders, vault, tmp_path, studies)
    audit(vault, lambda item, *_: "yes", findings=("effusion",))
    unlock(browser, offline.export(vault, None, tmp_path / "labels.html", "dr-rao", ["label"]))
    browser.sees("#introduction", "2 radiology reports: Does the report say")
    browser.click("#start")
    assert (browser.text("#place"), browser.text(".finding")) == ("Report 1 of 2", "effusion")
    assert (browser.text("mark"), browser.text("#viewer")) == ("There is a large effusion.", "")
    assert browser.box("mark")["bottom"] < browser.box("#text")["bottom"]
    browser.click("[data-answer=present]")
    assert browser.text("#given") == "Your answer to report 1: Present"
    browser.type("2")
    assert offline.import_grades(vault, save(browser, tmp_path / "grades.json")).new == 2
    labels = view_results(vault, None).labels
    assert (labels.checked, labels.changed) == (2, 1)


def test_two_fingers_zoom_and_the_wheel_steps_through_a_volume(chromium, folders, vault, tmp_path):
    audit_volumes(folders, vault)
    start(chromium, offline.export(vault, None, tmp_path / "ct.html", "dr-rao"), has_touch=True)
    chromium.sees(".position", "Slice 3 of 5")
    (x, y), width = chromium.centre(".frame"), chromium.box(".film")["width"]
    chromium.scroll((x, y), 100)
    chromium.sees(".position", "Slice 4 of 5")
    screen = chromium.page.context.new_cdp_session(chromium.page)
    for kind, apart in (("touchStart", 50), ("touchMove", 100)):
        fingers = [{"x": x - apart, "y": y}, {"x": x + apart, "y": y}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    browsers.eventually(lambda: chromium.box(".film")["width"] == pytest.approx(2 * width))


def test_a_refused_download_is_not_called_saved_and_loses_nothing(
    chromium, export, vault, tmp_path
):
    exported = export()
    on_disk = Path(exported.out).read_text()
    secrets = ("Okapi", "secret-model", "dr-rao", "iVBORw0KGgo", exported.passphrase)
    assert [secret for secret in secrets if secret in on_disk] == []
    assert vault.log.latest("review.export")

    start(chromium, exported, accept_downloads=False)
    chromium.type("2")
    chromium.click("#save")
    chromium.sees("#kept", "Download not checked")
    leaving = "dispatchEvent(new Event('beforeunload', {cancelable: true})) ? 'leaves' : 'asks'"
    assert chromium.run(leaving) == "asks"
    text = chromium.of("#as-text", "it.value")
    (grades := tmp_path / "grades.txt").write_text(f"{text}\r\n", "utf-8-sig")
    chromium.choose("#file", grades)
    chromium.sees("#kept", "1 answer saved")
    assert chromium.run(leaving) == "leaves"
    assert (chromium.problems, chromium.requests) == ([], {"file", "blob"})
    assert chromium.run("fetch('data:,').then(() => 'allowed', () => 'refused')") == "refused"

    stated = json.loads(text)
    assert set(stated) == {"format", "page", "grades"}
    sealed = stated["grades"]
    for changes in (
        {"grades": sealed[:30] + "AB"[sealed[30] == "A"] + sealed[31:]},
        {"grades": "é"},
        {"page": "0" * 16},
        {"format": 2},
    ):
        (tmp_path / "bad.json").write_text(json.dumps(stated | changes))
        with pytest.raises(OverreadError):
            offline.import_grades(vault, tmp_path / "bad.json")
    other, _ = store.create(tmp_path / "other", "ada", PASSPHRASE)
    with pytest.raises(OverreadError, match="did not export"):
        offline.import_grades(other, grades)
    assert vault.reviews.answers("dr-rao") == {}
    assert offline.import_grades(vault, grades).new == 1


def test_a_wrong_passphrase_or_a_cut_file_shows_nothing(chromium, export):
    unlock(chromium, exported := export(), "AAAA-AAAA-AAAA-AAAA-AAAA")
    chromium.sees("#refusal", "not the passphrase")
    assert chromium.text("#review") == ""
    (path := Path(exported.out)).write_text(path.read_text()[:-500])
    unlock(chromium, exported)
    chromium.sees("#refusal", "cut short")


@pytest.mark.parametrize("size", [(768, 1024), (1024, 768)])
def test_a_draft_is_marked_by_finger_on_a_tablet(chromium, tmp_path, size):
    vault = store.unlock(marked_drafts.build(tmp_path, 1), None, PASSPHRASE)
    exported = offline.export(vault, None, tmp_path / "review.html", "dr-rao", ["errors"])
    vault.close()
    viewport = dict(zip(("width", "height"), size, strict=True))
    start(chromium, exported, viewport=viewport, has_touch=True, is_mobile=True)
    for target in (".sentence span", "[data-kind=missed]"):
        chromium.page.tap(target)
    targets = "[...document.querySelectorAll('#answers button, .name, .badge, .sentence')]"
    assert min(chromium.run(f"{targets}.map(each => each.offsetHeight)")) >= 39
    assert chromium.text(".badge").startswith("Missed: pneumothorax")
    assert chromium.can_reach("[data-key=Enter]")
    assert "gradient" in chromium.of(".sentences", "getComputedStyle(it).backgroundImage")


def test_a_radiologist_marks_drafts_beside_their_reports(browser, tmp_path):
    vault = store.unlock(marked_drafts.build(tmp_path, 2), None, PASSPHRASE)
    exported = offline.export(vault, None, tmp_path / "review.html", "dr-rao", ["errors"])
    items = [grading.item_of(vault, drawn) for drawn in sampling.waiting(vault, None)]
    start(browser, exported)
    expected = {}
    for item in items:
        assert browser.text("#sides h2").lower() == "signed report"
        browser.press("Enter")
        assert browser.text("#given").startswith("Nothing is marked")
        if "Small right" in item.sides[0].lines[0].words and "Small" in item.shown[-1][1]:
            browser.type("jf1")
            browser.click("#sides section + section .sentence")
            browser.click("[data-kind=wrong_side]")
            browser.type("22n")
            assert browser.text("#given") == "Take the marks off first."
            assert browser.can_reach("[data-key=Enter]")
            browser.press("Enter")
            expected[item.id] = "missed:atelectasis; wrong_side:pleural effusion"
        else:
            browser.type("x")
            expected[item.id] = "no_report"
    assert len(set(expected.values())) == 2
    offline.import_grades(vault, save(browser, tmp_path / "grades.json"))
    assert vault.reviews.answers("dr-rao") == expected
    vault.close()
