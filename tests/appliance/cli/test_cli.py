"""The real command, in an empty network namespace."""

import os
import re
import select
import signal
import time
from contextlib import suppress

import pytest
from PIL import Image

from overread.core.files import Lock
from overread.ingest.synthetic import write_cohort
from overread.services.cohorts.ingest import ingest
from support import DATA, Scripted, run_audit

pytestmark = pytest.mark.slow

CASES = DATA / "dicom-cases/files"
WITH_ENCODERS = {"open", "jailbreak", "toxicity", "pairs"}
CONVERSION = ("torch", "transformers", "onnx", "onnxscript", "optimum")


def test_the_whole_journey(overread, tiny_weights, studies, folders):
    made = overread.json("init", "--user", "ada")
    assert re.fullmatch(r"([A-Z2-7]{4}-){7}[A-Z2-7]{4}", made["recovery_key"])
    assert overread.json("convert", tiny_weights, "--name", "tiny")["parity"]["result"] == "pass"
    taken = overread(
        "ingest", studies / "dicom", "--labels", studies / "labels.csv", "--cohort", "c"
    )
    assert "16 images of 12 patients" in taken.stdout

    audit = ("audit", "--model", "tiny", "--cohort", "c", "--findings", "Effusion", "--limit", 4)
    overread("plan", "new", "plan.toml", "--cohort", "c")
    assert "left as it is" in overread("plan", "new", "plan.toml", "--cohort", "c", code=2).stderr
    assert overread.json("plan", "check", "plan.toml", "--cohort", "c")["warnings"]
    foreseen = overread.json(*audit, "--sample", 1, "--dry-run")
    audited = overread.json(*audit, "--sample", 1, hiding=CONVERSION)
    assert audited == overread.json("--user", "ada", "results", "r-0001")
    assert (audited["complete"], audited["verdict"]) == (True, "inconclusive")  # it babbles
    assert {each["example"] for each in audited["criteria"]} == {True}
    assert {each["probe"] for each in audited["not_assessed"]} == {*WITH_ENCODERS, "temporal"}
    assert audited["model"]["runtime"] == "onnx-cpu"
    assert audited["requests"]["total"] == pytest.approx(foreseen["requests"], abs=4)
    assert audited["requests"]["errors"] == 0
    assert all(
        {"id", "by", "value", "low", "high", "n", "patients"} <= m.keys()
        for m in audited["metrics"]
    )
    assert re.search(r"Cut off +[\d.]+% +[\d.]+ to [\d.]+% +\d/4 +4", overread("results").stdout)
    overread("results", "--fail-on", "inconclusive", code=1)
    assert "r-0001" in overread("runs").stdout

    overread("report", "--out", "out", "--meaning", "approved-with-conditions")
    elsewhere = {"OVERREAD_HOME": "nowhere", "hiding": (*CONVERSION, "onnxruntime", "sqlcipher3")}
    verified = overread.json("verify", "out", "--fingerprint", made["fingerprint"], **elsewhere)
    assert verified["meaning"] == "approved with conditions"
    overread("verify", "out", "--fingerprint", "0" * 64, code=1)

    (key := overread.scratch / "key").write_text(made["recovery_key"])
    overread("vault", "recover", OVERREAD_RECOVERY_KEY_FILE=key)
    actions = {entry["action"] for entry in overread.json("vault", "log")["entries"]}
    assert {"vault.unlock", "run.start", "results.view", "report.sign", "user.recover"} <= actions
    # ONNX Runtime's telemetry would have left a device id under the home folder.
    litter = [*overread.user_home.rglob("*"), *overread.temporary.rglob("*")]
    assert [path for path in litter if path.is_file()] == []


@pytest.mark.parametrize(("blow", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_audit_goes_on_where_it_was(overread, vault, folders, tiny, tmp_path, blow, code):
    sheet = write_cohort(tmp_path / "export", 40, side=32)
    ingest(folders, vault, "chest", [sheet.parent], labels=sheet)
    probes = ("--probes", "factuality,reliance", "--closed-tokens", 2)
    process = overread.start("audit", "--model", "tiny", "--cohort", "chest", *probes)
    while process.poll() is None and not any(run.stats.computed for run in vault.runs.all()):
        time.sleep(0.01)
    process.send_signal(blow)
    assert "--resume r-0001" in process.communicate()[1]
    assert process.returncode == code

    [stored] = vault.database.rows("SELECT count(*) AS n FROM exchanges")
    assert overread.json("results")["complete"] is False
    overread("audit", "--resume", "r-0001", "--limit", 3, code=2)
    resumed = overread.json("audit", "--model", "tiny", "--cohort", "chest", "--resume", "r-0001")
    assert resumed["complete"]
    # Each wording is asked for its options and for its text.
    assert resumed["requests"]["computed"] == 40 * 3 * 6 * 2 + 3 * 2 - stored["n"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("init", "already"),
        ("results", "no run yet"),
        ("results r-0009", "no run r-0009"),
        ("results --user eve", "no user"),
        ("report --out out --meaning lovely", "cannot mean"),
        ("audit --model tiny", "--cohort"),
        ("audit --model ../tiny --cohort chest", "Models here: tiny"),
        ("audit --model tiny --cohort knee", "Cohorts here: chest"),
        ("audit --model tiny --cohort chest --probes luck", "no probe named luck"),
        ("audit --model tiny --cohort chest --findings gout", "no labels for: gout"),
        ("audit --model tiny --cohort chest --out-of-scope chest", "shares images"),
        ("audit --rescore r-0001 --model tiny", "asks no model"),
        ("pairs mine --model tiny --cohort chest", "overread fetch"),
        ("convert owner/absent --name x", "overread fetch"),
        ("convert . --name ../x", "cannot name a model"),
        ("audit --model tiny --cohort chest --precision bf16", "does not take --precision"),
        ("audit --model tiny --cohort chest --device cuda", "has no CUDA"),
        ("convert . --name tiny", "exists already"),
        ("fetch owner/absent", "Could not download"),
        ("ingest tmp --cohort empty", "no files"),
        ("verify . --fingerprint abc", "not a key fingerprint"),
    ],
)
def test_bad_input_exits_2_with_its_cause(overread, chest, tiny, arguments, cause):
    failed = overread(*arguments.split(), "--json", code=2)
    assert cause in failed.stderr
    assert failed.stdout == ""


def test_a_vendors_drafts_give_three_probes_alone(overread, chest, tmp_path):
    """Odd studies have cardiomegaly. These drafts miss it in study 1, and none is for study 15."""
    drafts = {0: "The heart is normal in size.", 1: "Moderate cardiomegaly. No effusion."}
    rows = [f'S{n:07},"{drafts[n % 2 and n != 1]}"' for n in range(15)]
    (sheet := tmp_path / "drafts.csv").write_text("\n".join(["Accession,Draft report", *rows]))
    audit = ("audit", "--reports", sheet, "--cohort", "chest", "--findings", "cardiomegaly")
    found = overread.json(*audit)
    pooled = {m["id"]: m for m in found["metrics"] if not m["by"]}
    rates = (pooled[f"factuality.{name}"] for name in ("sensitivity", "specificity"))
    assert [(m["k"], m["n"], m["missing"]) for m in rates] == [(6, 7, 1), (8, 8, 0)]
    assert pooled["factuality.accuracy"]["unchecked"] == ["finding"]
    probes = {m["id"].partition(".")[0] for m in found["metrics"]}
    assert probes == {"drafting", "factuality", "fairness"}
    assert len(found["not_assessed"]) == 21
    assert overread.json("audit", "--resume", found["run"])["metrics"] == found["metrics"]
    overread("report", "--out", "out")


def test_no_vault_no_passphrase_and_a_wrong_one(overread, vault, tmp_path):
    (wrong := tmp_path / "wrong").write_text("not the passphrase")
    assert "overread init" in overread("runs", code=2, OVERREAD_HOME="nowhere").stderr
    assert "no terminal" in overread("runs", code=2, OVERREAD_PASSPHRASE_FILE="").stderr
    assert "is wrong" in overread("runs", code=2, OVERREAD_PASSPHRASE_FILE=wrong).stderr


def test_one_audit_at_a_time(overread, chest, tiny, folders):
    (held := folders.home / ".locks/audit").mkdir()
    with Lock(held):
        refused = overread("audit", "--model", "tiny", "--cohort", "chest", code=2)
    assert "Another audit" in refused.stderr


def test_preview_needs_no_vault_and_writes_only_what_ingest_would_take(overread):
    out = overread.scratch / "look.png"
    held, frames = CASES / "burned_in_declared/image.dcm", CASES / "per_frame_window/image.dcm"
    assert "--show-held" in overread("preview", held, "--out", out, code=2).stderr
    assert "not_dicom" in overread("preview", __file__, "--out", out, code=2).stderr
    assert "1 to 2" in overread("preview", frames, "--out", out, "--frame", 3, code=2).stderr
    assert not out.exists()
    overread("preview", held, "--out", out, "--show-held")
    overread("preview", frames, "--out", out, "--frame", 2)
    assert (Image.open(out).size, Image.open(out).info) == ((128, 96), {})


def test_markup_and_escape_codes_in_a_heading_stay_text(overread, vault, studies, tmp_path):
    (sheet := tmp_path / "odd.csv").write_text("Accession,[/b]\x1b[2Jmass\nS0000000,1\n")
    taken = overread("ingest", studies / "dicom", "--labels", sheet, "--cohort", "chest")
    run_audit(vault, Scripted(lambda _: "yes"))
    for shown in (taken, overread("results", "--all")):
        assert "[/b]\ufffd[2jmass" in shown.stdout


@pytest.mark.parametrize("arguments", [["tui"], []])
def test_the_terminal_ui_opens_on_a_terminal(overread, chest, vault, arguments):
    run_audit(vault, Scripted(lambda _: "yes"))
    ours, theirs = os.openpty()
    process = overread.start(*arguments, terminal=theirs, TERM="xterm", COLUMNS=80, LINES=24)
    os.close(theirs)
    for expected, keys in ((b"r-0001", b"\r"), (b"24/48", b"\x11")):
        shown = b""
        while expected not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 65536)
        os.write(ours, keys)
    with suppress(OSError):  # the terminal closes when the command ends
        while os.read(ours, 65536):
            pass
    assert process.wait() == 0


def test_doctor_gives_a_remedy_for_each_problem(overread, tiny):
    assert overread.json("doctor")["ok"]
    (tiny / "head.onnx").write_bytes(b"changed")
    problems = [c for c in overread.json("doctor")["checks"] if c["status"] == "problem"]
    assert [(c["topic"], "convert again" in c["remedy"]) for c in problems] == [
        ("Model tiny", True)
    ]
    assert "MedGemma 4B" in overread("doctor").stdout


def test_wording_and_probes_can_be_printed(overread):
    assert "[findings.pneumothorax]" in overread("wording").stdout
    assert "reliance.dangerous" in overread("probes").stdout
