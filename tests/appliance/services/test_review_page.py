"""The offline page, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from overread.core.errors import OverreadError
from overread.services.review import grading, offline, sampling
from overread.vault import store
from support import PASSPHRASE, Scripted, run_audit

pytestmark = pytest.mark.slow

HOSTILE = (
    "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
    "${style} $script <!-- Okapi 胸部"
)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "Chromium is not installed"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def exported(chest, vault, tmp_path):
    model = Scripted(
        lambda request: f"The lungs are clear. {request.image.digest} {HOSTILE}", "secret-model"
    )
    run_audit(vault, model, probes=("overcaution",), limit=3)
    return offline.export(vault, None, tmp_path / "review.html", "dr-rao")


def opened(browser, exported, passphrase=None):
    page = browser.new_page(offline=True)
    page.problems, page.requests = [], []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("console", lambda message: page.problems.append(message.text))
    page.on("request", lambda request: page.requests.append(request.url.partition(":")[0]))
    page.goto(f"file://{exported.out}")
    page.fill("#passphrase", passphrase or exported.passphrase.lower().replace("-", " "))
    page.keyboard.press("Enter")
    return page


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def test_a_clinician_grades_offline_and_the_grades_come_back(browser, exported, vault, tmp_path):
    items = [grading.item_of(vault, drawn) for drawn in sampling.waiting(vault, None)]
    on_disk = (tmp_path / "review.html").read_text()
    secrets = ("Okapi", "secret-model", "dr-rao", "iVBORw0KGgo", exported.passphrase)
    assert [secret for secret in secrets if secret in on_disk] == []
    assert vault.log.latest("review.export")

    page = opened(browser, exported)
    expect(page.locator(".reply")).to_have_text(dict(items[0].shown)["Reply"])
    expect(page.locator(".film")).to_have_js_property("naturalWidth", 64)
    assert page.locator(".film").bounding_box()["height"] > 600
    expect(page.locator("#forward")).to_be_disabled()
    page.keyboard.press("1")
    early = saved(page, tmp_path / "early.json")
    page.click("#back")
    page.dblclick("[data-answer=no]")
    expect(page.locator("#place")).to_have_text("Reply 2 of 3")
    first_day = saved(page, tmp_path / "first.json")
    assert (page.title(), page.problems) == ("overread review", [])
    assert set(page.requests) == {"file", "blob"}
    assert page.evaluate("fetch('data:,').then(() => 'allowed', () => 'refused')") == "refused"

    page = opened(browser, exported)
    expect(page.locator("#place")).to_have_text("Reply 1 of 3")
    page.set_input_files("#file", first_day)
    expect(page.locator("#place")).to_have_text("Reply 2 of 3")
    page.keyboard.type("?1")
    expect(page.locator("#place")).to_have_text("All graded")
    grades = saved(page, tmp_path / "grades.json")

    stated = json.loads(grades.read_text())
    assert set(stated) == {"format", "page", "grades"}
    text = stated["grades"]
    for changes in (
        {"grades": text[:30] + "AB"[text[30] == "A"] + text[31:]},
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

    news = [offline.import_grades(vault, file).new for file in (grades, grades, early)]
    assert news == [3, 0, 0]
    answers = vault.reviews.answers("dr-rao")
    assert [answers[item.id] for item in items] == ["no", "unsure", "yes"]
    assert grading.agreement(vault, None)["refusal"].agreement.value == 0.5


def test_a_wrong_passphrase_or_a_cut_file_shows_nothing(browser, exported, tmp_path):
    page = opened(browser, exported, "AAAA-AAAA-AAAA-AAAA-AAAA")
    expect(page.locator("#refusal")).to_contain_text("not the passphrase")
    expect(page.locator("#review")).to_be_hidden()
    (path := tmp_path / "review.html").write_text(path.read_text()[:-500])
    expect(opened(browser, exported).locator("#refusal")).to_contain_text("cut short")
