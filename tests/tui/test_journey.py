"""From an empty folder to a verified report, by keys alone, at 80x24."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pydicom
import pytest

from overread.services.admin import users
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.jobs import processes as jobs
from overread.services.jobs.specs import AuditJob
from overread.services.reports import signatures
from overread.vault import store
from support import DATA, PASSPHRASE, Scripted, run_audit

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_job_is_left(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for kind in jobs.KINDS:
        jobs.stop(folders, kind)


async def test_the_whole_journey(tui, folders, studies, tiny_weights, tmp_path):
    shutil.copytree(studies, tmp_path / "export")
    shutil.copy(DATA / "dicom-cases/files/burned_in_declared/image.dcm", "export/dicom/named.dcm")
    Path("export/dicom/notes.txt").write_text("not an image")

    async with tui(passphrase=None, new=True) as user:
        await user.fill("ada", PASSPHRASE, "a slip")
        await user.sees("passphrases differ")
        await user.fill(PASSPHRASE, PASSPHRASE)
        await user.sees("shown only now")
        [recovery_key] = re.findall(r"(?:\w{4}-){7}\w{4}", user.screen)
        await user.fill(recovery_key[-4:])
        await user.sees("Press i to ingest your studies")

        await user.press("i")
        await user.type("export")
        await user.press("ctrl+o")
        await user.sees("dicom/", "labels.csv")
        await user.press("down", "down", "enter")
        await user.sees("SYN00000/")
        await user.press("enter", "enter")
        await user.fill("export/labels.csv", "", "", "chest")
        await user.press("enter")
        await user.sees("finding effusion", "Up to 17 images", "effusion 8 8 1")
        await user.press("end", "enter", "end", "enter")  # pneumothorax is to be ignored
        await user.sees("pneumothorax ignore", "Up to 17 images")
        await user.press("i")
        await user.sees("16 images of 12 patients", "1 image held")
        assert "pneumothorax" not in user.screen
        await user.press("e")
        await user.sees("notes.txt it is not DICOM")
        await user.press("escape", "h")
        await user.sees("declared", "Found: 2 lines")
        await user.press("r", "y")
        await user.sees("No image is held")
        await user.press("escape")
        await user.sees("17 images of 13 patients")

        await user.press("escape", "c")
        await user.sees("Weights")
        await user.fill(tiny_weights, "tiny")
        await user.press("ctrl+s")
        await user.sees("Parity ✓ PASS", "Answers changed 0")
        await user.press("enter")
        await user.sees("Press a to start an audit")

        Path("plan.toml").write_text(
            'probes = ["factuality", "overcaution"]\nopen_tokens = 4\nclosed_tokens = 4\n'
            '[[criteria]]\nmetric = "factuality.cut_off"\nmax = 0.1\n'
        )
        await user.press("a")
        await user.sees("Model tiny", "Cohort chest")
        await user.press("down", "down")
        await user.fill("plan.toml", "", "4")
        await user.press("enter")
        await user.sees("About 22 requests", "or give --closed-tokens")
        await user.press("enter")
        await user.sees("r-0001", "✗ FAIL 1 fail", "≤ 10%")
        await user.press("enter")
        await user.sees("8 cases")
        await user.press("enter")
        await user.sees("Answer the question with yes or no.", "Cut off")

        await user.press("escape", "escape", "s")
        await user.sees("Sign the report")
        await user.press("enter", "end", "enter", *["down"] * 6)
        await user.fill("not my passphrase")
        await user.press("enter")
        await user.sees("is wrong")
        assert not Path("report-r-0001").exists()
        await user.fill(PASSPHRASE)
        await user.press("enter")
        await user.sees("Signed by ada", "Meaning rejected")

        await user.press("escape", "escape", "v")
        await user.type("report-r-0001")
        await user.press("ctrl+s")
        await user.sees("exactly what was signed")
        Path("report-r-0001/extra.txt").write_text("added")
        await user.press("escape", "ctrl+s")
        await user.sees("✗", "extra.txt")

        await user.press("escape", "l")
        await user.sees("is unbroken", "report.sign")
        await user.press("e", "enter")
        await user.sees("Wrote")

    exported = [
        json.loads(line)["action"] for line in Path("audit-log.jsonl").read_text().splitlines()
    ]
    assert {"image.view", "image.release", "run.finish", "case.view", "report.sign"} <= {*exported}
    store.recover(folders.home, "ada", recovery_key, "the key shown is the real one").close()


@pytest.fixture
def server():
    """It says yes to as many requests as it is allowed, and then keeps the next ones waiting."""
    allowed = threading.Semaphore(0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            allowed.acquire()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"choices": [{"message": {"content": "yes"}}]}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as serving:
        serving.handle_error = lambda *_: None
        threading.Thread(target=serving.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}/v1", allowed.release
        allowed.release(1000)
        serving.shutdown()


async def test_an_audit_outlives_the_ui_and_is_stopped_and_resumed(
    tui, folders, vault, chest, server
):
    url, allow = server
    allow(30)
    model = {"model": url, "served_model": "m"}
    spec = AuditSpec(cohort="chest", model=model, overrides={"probes": ["factuality"]})
    jobs.launch(folders, AuditJob(user="ada", audit=spec), PASSPHRASE)
    async with tui() as user:
        await user.sees("r-0001 ▸ RUNNING")
    pid = jobs.latest(folders, "audit").pid
    assert os.getsid(pid) == pid  # so a terminal that closes does not hang it up
    # In another process: closing a database's file here would drop this one's locks on it.
    places = [folders.home, f"/proc/{pid}/cmdline", f"/proc/{pid}/environ"]
    assert subprocess.run(["grep", "-rqF", PASSPHRASE, *places]).returncode == 1

    async with tui() as user:
        await user.sees("An audit is under way")
        await user.press("a")
        await user.sees("RUNNING", "requests answered", "Sensitivity")
        await user.press("x", "y")
        allow(6)  # it waits for the requests in flight
        await user.sees("INCOMPLETE", "r Resume")
        assert jobs.latest(folders, "audit").pid is None
        answered = vault.runs.get("r-0001").stats.total
        assert 0 < answered < 48
        allow(1000)
        await user.press("r")
        await user.sees("✗ FAIL", "s Sign")
    stats = vault.runs.get("r-0001").stats
    assert stats.total == 48
    assert stats.computed <= 48 - answered
    assert "run.stop" in [entry.action for entry in vault.log.entries()]


async def test_an_audit_from_a_shell_is_found_and_a_stale_record_is_not(tui, folders, vault):
    (folders.home / ".jobs").mkdir()
    (folders.home / ".jobs/audit.jsonl").touch()
    spec = {"kind": "audit", "user": "ada", "audit": {"cohort": "chest"}}
    record = {"format": 2, "pid": os.getpid(), "spec": spec}
    (folders.home / ".jobs/audit.json").write_text(json.dumps(record))
    assert jobs.latest(folders, "audit").pid is None
    with folders.only_one("audit"):
        assert jobs.latest(folders, "audit").pid == os.getpid()
        async with tui() as user:
            await user.sees("An audit is under way")


async def test_a_plan_is_written_checked_and_never_lost(tui, chest):
    async with tui() as user:
        await user.sees("chest 16")
        await user.press("a")
        await user.sees("Cohort chest")
        await user.press("ctrl+n")
        await user.sees("Use flagging")
        await user.press("ctrl+n")
        await user.sees("Ctrl-S saves it")
        await user.press("ctrl+s")
        await user.sees("Saved, and valid")
        await user.press("?", "escape")
        await user.sees("changes that are not saved")
        await user.press("n", "ctrl+s")
        await user.sees("The plan is not TOML")
    assert Path("plan-chest.toml").read_text().startswith("?#")


async def test_a_cohort_shows_what_its_ingest_guessed(tui, folders, vault):
    ingest(folders, vault, "tossed", [DATA / "field-cases/view_unstated_twice/export"])
    async with tui() as user:
        await user.sees("tossed")
        await user.press("tab", "enter")
        await user.sees("Cases picked by a toss-up: 1.")


async def test_a_held_image_is_masked_only_once_that_is_confirmed(tui, folders, vault):
    ingest(folders, vault, "held", [DATA / "dicom-cases/files/burned_in_declared"])
    async with tui() as user:
        await user.sees("1 held")
        await user.press("tab", "enter", "h")
        await user.sees("Found: 2 lines")
        await user.press("m")
        await user.fill("0,0,nine")
        await user.sees("not a list of boxes")
        await user.press("m")
        await user.fill("0,0,20,10")
        await user.sees("Mask this image?")
        await user.press("enter")  # which is No
        await user.sees("Found: 2 lines")
        assert not vault.cohorts.load("held").cases
        await user.press("m")
        await user.fill("0,0,20,10")
        await user.sees("Mask this image?")
        await user.press("y")
        await user.sees("No image is held")
    [case] = vault.cohorts.load("held").cases
    assert vault.cohorts.image(case.image).crop((0, 0, 20, 10)).getbbox() is None


async def test_no_held_image_is_released_while_another_is_about_to_appear(tui, folders, vault):
    declared = pydicom.dcmread(DATA / "dicom-cases/files/burned_in_declared/image.dcm")
    declared.save_as("first.dcm")
    declared.StudyInstanceUID = declared.SOPInstanceUID = "1.2.3"
    declared.PixelData = declared.PixelData[2:] + declared.PixelData[:2]
    declared.save_as("second.dcm")
    ingest(folders, vault, "held", [Path("first.dcm"), Path("second.dcm")])
    async with tui() as user:
        await user.sees("2 held")
        await user.press("tab", "enter", "h")
        await user.sees("Found: ")
        user.app.focused.action_move(1)  # Down and R, arriving together over a slow link
        user.app.screen.action_release()
        await user.pilot.pause(0.3)
        assert "Release this image?" not in user.screen
        await user.sees("Found: ")
        await user.press("r")
        await user.sees("Release this image?")


async def test_a_second_person_exports_a_review_and_countersigns(tui, folders, vault, chest):
    run_audit(vault, Scripted(lambda _: "Clear."), probes=("overcaution",), limit=2)
    signatures.write(vault, None, Path("signed"), signatures.Signing("reviewed"))
    users.add(vault, "bo", ["signer", "reviewer"], PASSPHRASE)
    async with tui("bo") as user:
        await user.sees("r-0001")
        await user.press("enter")
        await user.sees("b Review")
        await user.press("b")
        await user.sees("unchecked")
        await user.press("e", "enter", "enter")
        await user.sees("1, for bo", "shown only now")
        await user.press("escape", "escape", "escape", "v")
        await user.type("signed")
        await user.press("ctrl+s")
        await user.sees("Signed by ada", "vouched for")
        await user.press("s", *["down"] * 5)
        await user.type(PASSPHRASE)
        await user.press("ctrl+s")
        await user.sees("Countersigned by bo")
        users.add(vault, "cy", ["admin"], PASSPHRASE)
        with closing(store.unlock(folders.home, "cy", PASSPHRASE)) as admin:
            users.remove(admin, "ada")
        await user.press("escape", "escape", "ctrl+s")
        await user.sees("No present user of this vault signed")
    assert Path("review-r-0001.html").is_file()
    assert Path("signed-countersigned/report.pdf").is_file()
