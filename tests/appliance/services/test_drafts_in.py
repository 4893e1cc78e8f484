"""A vendor's drafts: each format, which version is the draft, and what is kept of it."""

import json
import shutil

import openpyxl
import pytest
from pydicom import Dataset

from exports import film
from hospital_reports import EFFUSION, NORMAL, PNEUMOTHORAX, diagnostic_report, oru, structured
from overread.core.errors import LabelError, ModelError
from overread.core.hashing import digest
from overread.core.messages import Generate, Request
from overread.services.admin import erasing
from overread.services.audit import comparing
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.models.drafts import loading
from overread.services.models.drafts.loading import load_drafts

SIGNED = {"A101": EFFUSION, "A102": PNEUMOTHORAX, "A103": "FINDINGS: Stable cardiomegaly."}
SWAPPED, ENLARGED = EFFUSION.replace("left", "right"), "FINDINGS: Cardiomegaly."
DRAFTS = {"A101": SWAPPED, "A102": NORMAL, "A103": ENLARGED}
EARLY, LATER = "202503010900", "202503011000"
FEED = [oru(number, text) for number, text in SIGNED.items()]


def draft(number, text, at=EARLY, **fields):
    return oru(number, text, status="P", at=at, **fields)


def filed(site, *parts, name="vendor.hl7"):
    (path := site.scratch / name).parent.mkdir(exist_ok=True)
    path.write_text("".join(parts), newline="")
    return path


@pytest.fixture
def site(site):
    for n in SIGNED:
        film(site.export / n, AccessionNumber=n, PatientID=f"P{n}", PatientName="Quagga^Ysolde")
    site(reports=ReportOptions([filed(site, *FEED, name="ris.hl7")], ["effusion"]))
    return site


def scored(site, path, cohort="chest"):
    """Each draft by its accession number, and the model's record."""
    vault, found = site.vault, {}
    handle = load_drafts(vault, cohort, path)
    for each in vault.cohorts.instances(cohort):
        [reply] = handle.load().answer([Request((), Generate(9)).with_image(each.case.image)], {})
        if not reply.failed:
            found[vault.accessions.of_image(each.identity)] = reply.text
    return found, handle.info


def audit(site, **spec):
    if "resume" not in spec:
        spec = {"cohort": "chest", "overrides": {"probes": ["drafting"]}, **spec}
    results = run_audit(site.folders, site.vault, AuditSpec(**spec), estimate=False)
    return results.run, {each.id: each for each in results.figures if not each.by}


def test_every_format_gives_the_same_drafts(site):
    device = Dataset()
    device.ObserverType = "DEV"
    by_device = {"VerificationFlag": "UNVERIFIED", "AuthorObserverSequence": [device]}
    book = openpyxl.Workbook()
    book.active.append(["Accession", "Report", "AI draft", "Status"])
    for n, text in DRAFTS.items():
        structured(site.scratch / "sr" / n, n, text, PreliminaryFlag="FINAL", **by_device)
        structured(site.scratch / "sr" / f"{n}s", n, SIGNED[n])
        filed(site, text, name=f"bare/{n}.txt")
        filed(site, text, name=f"named/{n}_draft.txt")
        filed(site, SIGNED[n], name=f"named/{n}.txt")
        book.active.append([n, SIGNED[n], text, "Final"])
    (site.scratch / "books").mkdir()
    book.save(site.scratch / "books/both.xlsx")
    rows = "".join(f"{n},{SIGNED[n]},{text}\n" for n, text in DRAFTS.items())
    sheets = filed(site, "Accession,Report,Draft\n", rows, name="sheets/both.csv").parent
    versions = (f"{n},Final,{SIGNED[n]}\n{n},Draft,{text}\n" for n, text in DRAFTS.items())
    resources = [diagnostic_report(n, text, status="preliminary") for n, text in DRAFTS.items()]
    paths = [
        filed(site, *(draft(*each) for each in DRAFTS.items()), *FEED),
        filed(site, *(oru(*each) for each in DRAFTS.items()), name="called-final.txt"),
        filed(site, *(oru(*each, at=EARLY) for each in DRAFTS.items()), *FEED, name="finals.hl7"),
        filed(site, json.dumps(resources), name="vendor.json"),
        filed(site, "Accession,Status,Report\n", *versions, name="versions.csv"),
        *(site.scratch / name for name in ("sr", "bare", "named", "books", "books/both.xlsx")),
        sheets,
        site.scratch / shutil.make_archive(site.scratch / "zipped", "zip", sheets),
    ]
    assert {path.name: scored(site, path)[0] for path in paths} == {e.name: DRAFTS for e in paths}


@pytest.mark.parametrize(
    ("messages", "first", "reason"),
    [
        ([FEED[0]], None, "signed"),
        ([oru("A101", NORMAL)], None, "signed"),
        ([FEED[0], draft("A101", f"{EFFUSION} Addendum pending.", "202504010000")], None, "signed"),
        ([draft("A101", EFFUSION), FEED[0]], EFFUSION, None),
        ([draft("A101", EFFUSION, LATER), draft("A101", SWAPPED)], SWAPPED, None),
        ([draft("A101", SWAPPED), draft("A101", SWAPPED)], SWAPPED, None),
        ([draft("A101", EFFUSION), draft("A101", SWAPPED)], None, "conflicting"),
        ([draft("A101", EFFUSION, ""), draft("A101", SWAPPED)], None, "conflicting"),
        ([draft("A101", SWAPPED), oru("A101", status="X", at=LATER)], None, "cancelled"),
        ([oru("A101", status="X", at=EARLY), draft("A101", SWAPPED, LATER)], SWAPPED, None),
        ([draft("A101", SWAPPED, patient="P9", name="Other^Person")], None, None),
    ],
)
def test_which_version_is_the_draft(site, messages, first, reason):
    found, info = scored(site, filed(site, *messages, draft("A102", NORMAL)))
    assert (found.get("A101"), found["A102"]) == (first, NORMAL)
    assert info.not_used == ({reason: 1} if reason else {})
    assert info.cases_without_report == (1 if first else 2)


def test_signed_reports_are_never_scored_as_drafts(site):
    rows = "".join(f"{n},{text.removeprefix('FINDINGS: ').upper()}\n" for n, text in SIGNED.items())
    for path in (filed(site, *FEED), filed(site, "Accession,Report\n", rows, name="ris.csv")):
        with pytest.raises(LabelError, match="may be the signed report: 3"):
            scored(site, path)
    finals = filed(site, oru("A101", SWAPPED, at=EARLY), *FEED)
    assert scored(site, finals)[0] == {"A101": SWAPPED}
    site(cohort="unreported")
    with pytest.raises(LabelError, match="may be the signed report: 3"):
        scored(site, finals, "unreported")
    found, info = scored(site, filed(site, "Accession,Draft\n", rows, name="same.csv"))
    assert len(found) == 3
    assert "word for word the signed report: 3" in info.cautions[0]


@pytest.mark.parametrize(
    ("top", "cells"),
    [
        ("Accession,Status,Report", ("Final", "Preliminary", "Corrected")),
        ("Accession,Status,Report", ("OK", "Completed", "")),
        ("Accession,Signed at,Report", ("2025-03-01 09:00", "", "soon")),
        ("[Export 7]\nAccession,Note,Output", ("", "", "")),
    ],
)
def test_a_sheet_that_the_first_release_took_gives_its_drafts(site, top, cells):
    rows = (f"{n},{cell},{text}\n" for (n, text), cell in zip(DRAFTS.items(), cells, strict=True))
    found, info = scored(site, filed(site, f"{top}\n", *rows, name="vendor.csv"))
    assert found == DRAFTS
    assert any("marked final" in each for each in info.cautions) or "Final" not in cells


def test_signed_reports_with_a_preliminary_status_are_no_drafts(site):
    early = [draft(*each) for each in SIGNED.items()]
    for messages in (early, [*early, *FEED], [*early[:2], draft("A103", ENLARGED)]):
        with pytest.raises(LabelError, match="may be the signed report: 3"):
            scored(site, filed(site, *messages))
    vendors = [draft(*each, LATER).replace("|RIS|", "|AI|") for each in DRAFTS.items()]
    assert scored(site, filed(site, *early, *vendors, *FEED))[0] == DRAFTS


def test_a_product_may_write_the_sites_normal_template(site):
    feed = filed(site, oru("A101", EFFUSION), oru("A102", NORMAL), oru("A103", NORMAL))
    site(cohort="calm", reports=ReportOptions([feed]))
    drafts = {"A101": SWAPPED, "A102": NORMAL, "A103": NORMAL}
    assert scored(site, filed(site, *(draft(*e) for e in drafts.items())), "calm")[0] == drafts


@pytest.mark.parametrize(
    ("top", "is_its_own"),
    [
        ("Accession: A102", False),
        ("Name: Ann Okapi   ACC #: B101", False),
        ("Accession No.: A1101", False),
        ("Accession: a-0101", True),
        ("Accession number: 101", True),
        ("Accession: A102, A101", True),
        ("Accession: pending", True),
        ("Comparison:\nAccession: A055", True),
        ("COMPARISON: Film of May, accession: A055", True),
    ],
)
def test_a_text_file_that_states_another_accession_lands_nowhere(site, top, is_its_own):
    filed(site, NORMAL, name="texts/A103.txt")
    found, info = scored(site, filed(site, f"{top}\n\n{SWAPPED}", name="texts/A101.txt").parent)
    assert sorted(found) == ["A101"] * is_its_own + ["A103"]
    assert info.passed_over == ({} if is_its_own else {"other_accession": 1})


def test_a_sheet_of_signed_reports_is_set_beside_labels_but_not_beside_itself(site):
    rows = [f"{n},{text},{int(n == 'A101')}\n" for n, text in SIGNED.items()]
    sheet = filed(site, "AccessionNumber,report,effusion\n", *rows, name="ris.csv")
    site(sheet.read_text(), cohort="labelled")
    both = {"probes": ["factuality", "drafting"]}
    run, figures = audit(site, cohort="labelled", reports=sheet, overrides=both)
    assert (figures["factuality.sensitivity"].k, figures["factuality.specificity"].k) == (1, 2)
    assert "drafting.error_free" not in figures
    assert "own signed reports" in run.spec.not_assessed["drafting"]
    assert "say nothing of any product" in run.spec.model.cautions[0]


def test_a_sheets_status_lets_no_signed_report_through(site):
    rows = f"A101,Final,{EFFUSION}\nA102,Draft,{NORMAL}\n"
    found, info = scored(site, filed(site, "Accession,Status,Report\n", rows, name="mixed.csv"))
    assert (found, info.not_used) == ({"A102": NORMAL}, {"signed": 1})
    rows = "".join(f"{n},Befundet,{text}\n" for n, text in SIGNED.items())
    with pytest.raises(LabelError, match="may be the signed report: 3"):
        scored(site, filed(site, "Accession,Status,Report\n", rows, name="ris.csv"))


def test_a_signed_report_is_known_under_a_signature_or_an_unknown_status(site):
    signed = [f"{n},Befundet,{text} Electronically signed.\n" for n, text in SIGNED.items()]
    top = "Accession,Status,Report\n"
    sheet = filed(site, top, *signed, name="ris/ris.csv")
    unknown = [diagnostic_report(n, text, status="unknown") for n, text in SIGNED.items()]
    fhir = filed(site, json.dumps(unknown), name="ris.json")
    hl7 = filed(site, *(oru(n, text, status="") for n, text in SIGNED.items()))
    for path in (sheet, sheet.parent, fhir, hl7):
        with pytest.raises(LabelError, match="may be the signed report: 3"):
            scored(site, path)
    both = filed(site, top, *signed, f"A101,Entwurf,{SWAPPED}\n", name="both.csv")
    assert scored(site, both)[0] == {"A101": SWAPPED}


def test_a_run_with_the_first_releases_hash_resumes_and_rescores(site, monkeypatch):
    """That release joined sections with no headings, and cut only the row's own identifiers."""
    rows = (
        "Accession,Patient name,Status,Findings,Impression\n"
        "A101,Ann Okapi,Final,Okapi A101 Quagga. Moderate right effusion.,Right effusion.\n"
        "A102,Bo Tapir,Final,The lungs are clear.,\nA103,Cy Zebu,Failed,#N/A,\n"
    )
    written = {
        "A101": "[removed] [removed] Quagga. Moderate right effusion.\nRight effusion.",
        "A102": "The lungs are clear.",
        "A103": "#N/A",
    }
    sheet = filed(site, rows, name="vendor.csv")
    released = digest(
        {
            each.case.image.digest: written[site.vault.accessions.of_image(each.identity)]
            for each in site.vault.cohorts.instances("chest")
        }
    )
    assert scored(site, sheet)[1].identity != released
    with monkeypatch.context() as earlier:
        earlier.setattr(loading, "digest", lambda _: released)
        first, _ = audit(site, reports=sheet)
    resumed, figures = audit(site, resume=first.id)
    rescored = run_audit(site.folders, site.vault, AuditSpec(rescore=resumed.id), estimate=False)
    assert resumed.id != first.id
    assert resumed.spec.model.identity == rescored.run.spec.model.identity == released
    assert figures["drafting.wrong_side"].value == 0.5
    sheet.write_text(sheet.read_text().replace("right", "left"))
    with pytest.raises(ModelError, match="has changed"):
        audit(site, resume=resumed.id)


def test_a_draft_is_never_its_own_reference(site):
    feed = filed(site, draft("A101", SWAPPED), draft("A102", NORMAL), FEED[1])
    site(cohort="early", reports=ReportOptions([feed], preliminary=True))
    found, info = scored(site, feed, "early")
    assert (found, info.not_used) == ({"A102": NORMAL}, {"own_reference": 1})


def test_a_study_with_no_draft_is_missing_and_priors_are_declared(site):
    path = filed(site, draft("A101", SWAPPED), draft("A103", ENLARGED), *FEED)
    _, blind = audit(site, reports=path)
    run, seeing = audit(site, reports=path, saw_priors=True)
    _, resumed = audit(site, resume=run.id)
    free = [each["drafting.error_free"] for each in (blind, seeing, resumed)]
    assert [(e.k, e.n, e.missing) for e in free] == [(1, 2, 1), (0, 2, 1), (0, 2, 1)]
    assert blind["drafting.wrong_side"].value == 0.5


def test_a_vendors_errors_decide_a_comparison_beside_its_labels(site):
    both = {"probes": ["factuality", "drafting"]}
    for texts in (SIGNED, SIGNED | {"A101": SWAPPED}):
        rows = (f"{n},{text}\n" for n, text in texts.items())
        audit(site, reports=filed(site, "Accession,Draft\n", *rows, name="v.csv"), overrides=both)
    found = comparing.compare(site.vault, "r-0001", "r-0002", 0.05)
    changes = {each.difference.id: each.difference.value for each in found.checks}
    assert changes["factuality.sensitivity"] == 0
    assert changes["drafting.error_free"] == pytest.approx(-1 / 3)


def test_identifiers_are_cut_and_erasure_takes_the_draft(site):
    def stored():
        rows = site.vault.database.rows("SELECT request, text FROM exchanges")
        return " ".join(row["request"] + row["text"] for row in rows)

    text = f"Ysolde Quagga PA101 A101. {SWAPPED}"
    sheet = filed(site, f"Accession,Draft\nA101,{text}\nA102,{NORMAL}", name="vendor.csv")
    for path in (sheet, filed(site, text, name="A101.txt"), filed(site, draft("A101", text))):
        run, _ = audit(site, reports=path)
        assert "A101" not in run.spec.model.as_text()
    assert "moderate right" in stored()
    assert not any(secret in stored() for secret in ("Quagga", "Ysolde", "A101"))
    erasing.erase(site.vault, patients=erasing.find_patients(site.vault, {"ID": "PA101"}, {}))
    assert "moderate right" not in stored()
    assert "lungs are clear" in stored()


def test_the_command_takes_a_folder_and_says_what_it_left_out(site, overread):
    filed(site, draft("A101", SWAPPED), draft("B999", NORMAL), name="vendor/feed.hl7")
    filed(site, "%PDF-1.4", name="vendor/A102.pdf")
    order = ("audit", "--cohort", "chest", "--probes", "drafting", "--saw-priors")
    found = overread.json(*order, "--drafts", site.scratch / "vendor")
    counts = ("name", "matched", "cases_without_report", "unmatched_rows", "passed_over")
    assert [found["model"][name] for name in counts] == ["vendor", 1, 2, 1, {"attachment": 1}]
    assert any("saw prior studies" in each for each in found["cautions"])
    assert "with --drafts" in overread(*order, "--model", "tiny", code=2).stderr
