"""The hospital that the manual speaks of: its files, and what its people do between commands."""

import json
import shlex
import shutil
import sys

import numpy as np
import openpyxl
import pytest

from exports import dcmtk, film, picture
from hospital_reports import oru
from manual_pages import FRONT, ROOT
from overread.ingest.synthetic import draw_chest
from overread.judge.tasks.registry import answers_to, as_answer
from overread.judge.tasks.task import UNSURE
from overread.vault import keys, store
from page_grades import write_grades
from real_pacs import orthanc_command, upload_command
from support import PASSPHRASE

STUDIES = 5
"""The last is held, since its header declares writing."""


def lay_out(folder, weights):
    """The files that the pages name and do not show."""
    random, book = np.random.default_rng(0), openpyxl.Workbook()
    findings = ("pneumothorax", "effusion")
    rows, messages = [("AccessionNumber", *findings)], []
    for number in range(1, STUDIES + 1):
        labels = {finding: number >> bit & 1 for bit, finding in enumerate(findings)}
        film(
            folder / "export" / f"IM{number:04}",
            draw_chest([finding for finding in labels if labels[finding]], 64, random),
            AccessionNumber=f"A{1000 + number}",
            PatientSex="FM"[number // 3],
            BurnedInAnnotation="YES" if number == STUDIES else "NO",
        )
        rows.append((f"A{1000 + number}", *labels.values()))
        said = (f"{'Small right' if labels[each] else 'No'} {each}." for each in findings)
        messages.append(oru(f"A{1000 + number}", " ".join(said), patient=f"IM{number:04}"))
    (folder / "reports.hl7").write_text("".join(messages))
    for row in rows:
        book.active.append(row)
    book.save(folder / "labels.xlsx")
    (folder / "labels.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    for name in ("images/a.png", "other-modalities/head.png", "vqa-rad/images/synpic1.jpg"):
        picture(folder / name, seed=name)
    row = {"qid": 1, "phrase_type": "test_freeform", "qid_linked_id": "a", "answer_type": "CLOSED"}
    row |= {"image_name": "synpic1.jpg", "question": "Is there a mass?", "answer": "No"}
    (folder / "vqa-rad/questions.json").write_text(json.dumps([row]))
    (folder / "withdrawn.txt").write_text("IM0002\n")
    (folder / "vendor.py").write_text("def generate_greedily(*asked):\n    return 'no'\n")
    (folder / "weights").symlink_to(weights)
    (folder / "examples").symlink_to(ROOT / "examples")
    for month in ("2025-03", "2025-04"):
        _lay_out_a_month(folder / "drop", month)


def _lay_out_a_month(folder, month):
    rows = ["AccessionNumber,pneumothorax,effusion"]
    for number in range(4):
        name, day = f"M{month[-1]}{number}", f"{month.replace('-', '')}15"
        film(folder / month / name, AccessionNumber=name, StudyDate=day)
        rows.append(f"{name},{number & 1},{number >> 1}")
    (folder / f"{month}.csv").write_text("\n".join(rows))


def cheapens_the_passphrase(reader):
    """The costs are stored with the slot, so later commands unlock in the usual way, but fast."""
    home = reader.folders.home
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault = store.unlock(home, store.key_ring(home).user(None), PASSPHRASE)
        vault.users.change_passphrase(PASSPHRASE)
        vault.close()


def grades_the_page(reader):
    """Saves what the page would, for a clinician who cannot tell about its first reply.

    tests/appliance/services/test_review_page.py does this in a browser.
    """
    vault = store.unlock(
        reader.folders.home, store.key_ring(reader.folders.home).user(None), PASSPHRASE
    )
    page = exported_page(reader, vault, "review.html")
    judged = vault.reviews.judged(page.exchanges[1])
    other = min(set(answers_to(judged.want)) - {as_answer(judged.want, judged.verdict)})
    vault.close()
    write_grades(reader.folder / "GRADES.json", page, answers=[UNSURE, other], times=[1, 2])


def exported_page(reader, vault, name):
    html = (reader.folder / name).read_text()
    return vault.reviews.page(reader.find(r'data-page="(\w+)"', html))


def issues_the_certificate(reader):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    reader.run(f"{new} -keyout root.key -out root-ca.pem -subj /CN=Root")
    reader.run(
        f"{new} -keyout ca.key -out issuing-ca.pem -subj /CN=Staff -CA root-ca.pem -CAkey root.key"
    )
    reader.run(
        "openssl x509 -req -in ada.csr -CA issuing-ca.pem -CAkey ca.key -copy_extensions copy "
        "-out ada.pem"
    )


def connects_the_pacs(reader):
    """On the namespace's own loopback, all of 192.0.2.0/24 is local, and calls come from .7."""
    reader.run("ip address replace 192.0.2.7/24 dev lo")


def sends_from_the_pacs(reader):
    reader.run(f"{dcmtk('storescu')} -aet PACS -aec OVERREAD 192.0.2.5 11112 export/*")
    assert f"{STUDIES} received, {STUDIES - 1} stored" in reader.interrupt()


def starts_the_pacs(reader):
    """An Orthanc with the export's studies, in the reader's namespace; the manual's allow-list."""
    if (folder := reader.folder / "orthanc").exists():
        return
    folder.mkdir()
    connects_the_pacs(reader)
    [settings] = (block for block in FRONT.blocks if block.title == "settings.toml")
    (reader.folders.home / settings.title).write_text(settings.text)
    reader.start(f"TCP_NODELAY=1 {shlex.join(orthanc_command(folder, 104, 8042))}")
    reader.run(shlex.join(upload_command(8042, (reader.folder / "export").iterdir())))


def starts_the_vendors_server(reader):
    if "vendor:generate_greedily" not in reader.run("jobs"):
        reader.start(f"{sys.executable} examples/serve_function.py vendor:generate_greedily")


def audits_a_model_that_misses_findings(reader):
    """The tiny model's replies cannot be read, so its run has no failure for an annex to show."""
    starts_the_vendors_server(reader)
    server = "--model http://127.0.0.1:8000/v1 --served-model vendor"
    reader.run(f"overread audit {server} --cohort chest --probes factuality")


def supplies_a_fine_tune(reader):
    shutil.copytree(reader.folders.models / "small", reader.folders.models / "tuned")


BEFORE = {
    "overread listen": connects_the_pacs,
    "overread pull": starts_the_pacs,
    "127.0.0.1:8000": starts_the_vendors_server,
    "overread annex": audits_a_model_that_misses_findings,
    "--model tuned": supplies_a_fine_tune,
}
AFTER = {
    "overread init": cheapens_the_passphrase,
    "overread listen": sends_from_the_pacs,
    "overread review export": grades_the_page,
    "overread certificate-request": issues_the_certificate,
}
"""What happens before or after any command that has these words."""

PRINTED = {
    "FINGERPRINT": r"User +ada\nFingerprint +(\w{64})",
    "CMO_FINGERPRINT": r"User +cmo\n.*\nFingerprint +(\w{64})",
    "IMAGE": r"\n(\w{8}) +CR ",
    "REPLY": r"-- Reply (\d+):",
    "ANSWER": r"Reviewer: (\w+)\.",
    "HEAD": r"Head: (\w{64})",
}
"""Where the reader finds each word in capitals, in what earlier commands printed."""
