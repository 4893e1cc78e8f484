import asyncio
import json
import re
import shutil
import subprocess
from contextlib import closing
from io import BytesIO
from types import SimpleNamespace

import pytest

from overread.core import signer
from overread.core.errors import BadSignature, OverreadError
from overread.report import certificates, pades, signing
from overread.report.signed_report import Signature
from overread.report.signing import verify
from overread.services.admin.users import fingerprint
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.reports.signatures import (
    Signing,
    countersign,
    write,
    write_certificate_request,
)
from overread.vault import store
from support import DATA, PASSPHRASE, Scripted, pages, run_audit

FILES = ["SHA256SUMS", "SHA256SUMS.sig", "pub.pem", "report.json", "report.pdf"]
TERMS = {
    "conditions": ["Adults only.", "Ein Radiologe liest gegen; 確認"],
    "review_date": "2999-01-31",
}


@pytest.fixture(scope="module")
def signed(studies, tmp_path_factory):
    """Ada signs at one site, and Grace countersigns at another."""
    root = tmp_path_factory.mktemp("signed")
    ada, grace = (store.create(root / name, name, PASSPHRASE)[0] for name in ("ada", "grace"))
    folders = Folders(root / "ada", root / "models")
    ingest(folders, ada, "chest", [studies / "dicom"], labels=studies / "labels.csv")
    run_audit(ada, Scripted(lambda _: "yes"), probes=("factuality",), findings=("effusion",))

    async def within_an_event_loop():
        write(ada, None, root / "once", Signing("Approved-with-conditions", **TERMS))

    asyncio.run(within_an_event_loop())
    log = list(ada.log.entries())
    countersign(grace, root / "once", root / "twice", Signing("rejected"), [fingerprint(ada)])
    yield SimpleNamespace(ada=ada, grace=grace, once=root / "once", twice=root / "twice", log=log)
    ada.close()
    grace.close()


@pytest.fixture
def once(signed, tmp_path):
    return shutil.copytree(signed.once, tmp_path / "once")


@pytest.fixture
def twice(signed, tmp_path):
    return shutil.copytree(signed.twice, tmp_path / "twice")


def shell(script, folder):
    return subprocess.check_output(script, shell=True, cwd=folder, text=True)


def store_files(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)


def test_a_signature_binds_its_terms_and_the_head_of_the_log(signed):
    assert sorted(path.name for path in signed.once.iterdir()) == FILES
    [ada] = verify(signed.once, trusted=fingerprint(signed.ada).upper()).signers
    assert (ada.signer, ada.meaning) == ("ada", "approved with conditions")
    assert TERMS.items() <= ada.as_json().items()
    assert ada.audit_log.as_json() == {"length": len(signed.log) - 1, "head": signed.log[-2].hash}
    assert signed.log[-1].action == "report.sign"
    [seal] = pades.verify_signatures((signed.once / "report.pdf").read_bytes())
    for bound in ("Approved with conditions", "確認", "2999-01-31", signed.log[-2].hash):
        assert bound in seal.reason


def test_openssl_sha256sum_and_pdfsig_agree(signed):
    script = (
        "openssl dgst -sha256 -verify pub.pem -signature SHA256SUMS.sig SHA256SUMS"
        " && sha256sum -c SHA256SUMS && openssl pkey -pubin -in pub.pem -outform DER | sha256sum"
        " && pdfsig -no-ocsp report.pdf 2>&1"
    )
    for folder, vault, signatures in (
        (signed.once, signed.ada, 1),
        (signed.twice, signed.grace, 2),
        (signed.twice / "original", signed.ada, 1),
    ):
        said = shell(script, folder)
        assert fingerprint(vault) in said
        assert said.count("Signature is Valid") == said.count("ETSI.CAdES.detached") == signatures
        assert "- Total document signed" in said


def test_a_countersignature_keeps_the_original_and_shows_on_page_1(signed):
    assert shell(f"diff -r {signed.once} original", signed.twice) == ""
    assert "grace" not in shell("pdftotext -l 1 report.pdf -", signed.once)
    assert {"Rejected", "grace,"} <= {*shell("pdftotext -l 1 report.pdf -", signed.twice).split()}
    assert list(signed.grace.log.entries())[-1].action == "report.countersign"


@pytest.mark.slow
def test_verify_lists_every_signer_and_who_is_vouched_for(signed, overread):
    ada, grace = fingerprint(signed.ada), fingerprint(signed.grace)
    for trusted, vouched in (([ada], [1, 0]), ([grace], [0, 1]), ([grace, ada], [1, 1])):
        found = verify(signed.twice, trusted=trusted).signers
        assert [each.signer for each in found] == ["ada", "grace"]
        assert [each.vouched for each in found] == vouched
    with pytest.raises(BadSignature, match="no signer has the fingerprint 0000"):
        verify(signed.twice, trusted=[ada, "0" * 64])
    with pytest.raises(BadSignature, match="no signer has the fingerprint"):
        verify(signed.once, trusted=grace)
    with pytest.raises(OverreadError, match="someone to trust"):
        verify(signed.once, trusted=[])

    bare = ("sqlcipher3", "sqlite_utils", "onnxruntime", "torch", "typst", "numpy", "pydicom")
    said = overread("verify", signed.twice, "--fingerprint", ada, hiding=bare)
    before, after = said.stdout.split("Countersigned")
    assert ("NOT VOUCHED" in before, "NOT VOUCHED" in after, said.stderr) == (False, True, "")


@pytest.mark.parametrize(
    "name", [*FILES, "countersignature.json", *(f"original/{name}" for name in FILES)]
)
def test_a_changed_or_missing_file_fails(signed, twice, name):
    trusted = fingerprint(signed.ada)
    (twice / name).write_bytes((twice / name).read_bytes() + b"\n")
    with pytest.raises(BadSignature):
        verify(twice, trusted=trusted)
    (twice / name).unlink()
    with pytest.raises(BadSignature, match="missing"):
        verify(twice, trusted=trusted)


@pytest.mark.parametrize(
    "change",
    [
        "touch notes.txt",
        "touch .hidden",
        "mkdir empty",
        "mkdir -p original/more && touch original/more/notes.txt",
        "ln -s nowhere link",
        "mv report.pdf .. && ln -s ../report.pdf .",
        "mv original .. && ln -s ../original .",
        "rm report.json && mkfifo report.json",
        "rm -r original countersignature.json",
    ],
)
def test_an_added_file_a_folder_or_a_link_fails(signed, twice, change):
    shell(change, twice)
    with pytest.raises(BadSignature):
        verify(twice, trusted=fingerprint(signed.grace))


def test_a_report_signed_again_by_another_key_fails(signed, once):
    key = signer.generate()
    kept = {name: (once / name).read_bytes() for name in ("report.json", "report.pdf")}
    store_files(once, signing.sign(kept, key))
    for trusted in (fingerprint(signed.ada), signer.fingerprint(key.public_key())):
        with pytest.raises(BadSignature, match="fingerprint"):
            verify(once, trusted=trusted)


@pytest.mark.parametrize("forgery", ["nothing", "json", "page", "cover", "meaning"])
def test_a_countersigner_cannot_change_what_was_signed(signed, twice, forgery, monkeypatch):
    files, key = signing.read(twice), signed.grace.signing_key()
    signature = json.loads(files["countersignature.json"])["signature"]
    stamp = pdf = files["original/report.pdf"]
    if forgery == "json":
        files["report.json"] = files["report.json"].replace(b"not_assessed", b"pass", 1)
    if forgery == "meaning":
        signature["meaning"] = "approved"
    if forgery == "page":
        writer = pades.IncrementalPdfFileWriter(BytesIO(pdf))
        page, _ = writer.find_page_for_modification(0)
        del page.get_object()["/Contents"]
        writer.mark_update(page)
        writer.write(changed := BytesIO())
        pdf = changed.getvalue()
    with monkeypatch.context() as patch:
        if forgery == "cover":
            patch.setattr(pades, "_PLACES", [None, (0, 0, 595, 842)])
        chain = [certificates.self_signed(key, "grace")]
        files["report.pdf"] = pades.sign(pdf, key, chain, Signature(**signature), stamp)
    del files["SHA256SUMS"], files["SHA256SUMS.sig"]
    store_files(twice, signing.sign(files, key))
    if forgery == "nothing":
        assert len(verify(twice, trusted=fingerprint(signed.ada)).signers) == 2
    else:
        with pytest.raises(BadSignature):
            verify(twice, trusted=fingerprint(signed.ada))


def test_what_cannot_be_countersigned(signed, once, tmp_path):
    out, ada = tmp_path / "out", [fingerprint(signed.ada)]
    for vault, to, trusted, cause in (
        (signed.ada, out, [], "already"),
        (signed.grace, out, [], "no record"),
        (signed.grace, once / "inside", ada, "inside the report"),
        (signed.grace, signed.twice, ada, "not an empty folder"),
    ):
        with pytest.raises(OverreadError, match=cause):
            countersign(vault, once, to, Signing("approved"), trusted)
    (once / "report.json").write_text("{}")
    with pytest.raises(BadSignature):
        countersign(signed.grace, once, out, Signing("approved"), ada)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["once"]


@pytest.mark.parametrize(
    ("meaning", "terms", "cause"),
    [
        ("lovely", {}, "cannot mean"),
        ("approved", {"conditions": ["Adults only"]}, "no conditions"),
        ("reviewed", {"conditions": ["x" * 501]}, "too long"),
        ("reviewed", {"review_date": "31/01/2999"}, "not a date"),
        ("reviewed", {"review_date": "2001-01-31"}, "has passed"),
    ],
)
def test_what_a_signature_cannot_state(signed, tmp_path, meaning, terms, cause):
    with pytest.raises(OverreadError, match=cause):
        write(signed.ada, None, tmp_path / "out", Signing(meaning, **terms))


def test_a_certificate_from_the_sites_own_authority(signed, tmp_path):
    write_certificate_request(signed.ada, tmp_path / "ada.csr", "CN=Ada Okafor,O=General")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    shell(
        f"""exec 2>/dev/null; set -e
        {new} -keyout root.key -out root.pem -subj /CN=Root
        {new} -keyout other.key -out other.pem -subj /CN=Root
        {new} -keyout ca.key -out ca.pem -subj /CN=Staff -CA root.pem -CAkey root.key
        issue="openssl x509 -req -in ada.csr -CA ca.pem -CAkey ca.key -copy_extensions copy"
        $issue -out ada.pem
        $issue -days -1 -out expired.pem
        openssl crl2pkcs7 -nocrl -certfile ca.pem -certfile ada.pem -outform DER -out ada.p7b""",
        tmp_path,
    )

    def sign_with(*names):
        paths = [tmp_path / name for name in names]
        write(signed.ada, None, tmp_path / "out", Signing("approved", certificates=paths))

    for names, cause in (
        (["ca.pem"], "for your signing key"),
        (["ada.pem", "root.pem"], "no part of your chain"),
        (["expired.pem"], "valid only from"),
        (["ada.csr"], "holds no certificate"),
    ):
        with pytest.raises(OverreadError, match=cause):
            sign_with(*names)
    sign_with("ada.p7b")

    root, other = (certificates.read([tmp_path / name]) for name in ("root.pem", "other.pem"))
    [ada] = verify(tmp_path / "out", trusted=[], authorities=root).signers
    assert ada.certificate.as_json() == {"subject": "CN=Ada Okafor,O=General", "issuer": "CN=Staff"}
    assert ada.vouched
    assert not verify(tmp_path / "out", trusted=ada.fingerprint).signers[0].certified
    for folder, authority in ((tmp_path / "out", other), (signed.once, root)):
        with pytest.raises(BadSignature, match="from that authority"):
            verify(folder, trusted=ada.fingerprint, authorities=authority)
    said = shell("pdfsig -no-ocsp out/report.pdf 2>&1", tmp_path)
    assert "Common Name: Ada Okafor" in said
    assert "Signature is Valid" in said


def test_a_report_of_version_1_still_verifies():
    """Never make this fixture again: it stands for the reports that hospitals hold."""
    trusted = (DATA / "report-v1.fingerprints").read_text().split()
    report = verify(DATA / "report-v1", trusted=trusted)
    assert (report.content["format"], report.heading.verdict) == (1, "pass")
    assert [each.meaning for each in report.signers] == [
        "reviewed",
        "approved with conditions",
    ]


def test_a_signer_cannot_state_that_they_are_vouched_for(signed, once):
    report = json.loads((once / "report.json").read_bytes())
    report["signature"] |= {"vouched": True, "certified": True}
    files = {
        "report.json": json.dumps(report).encode(),
        "report.pdf": (once / "report.pdf").read_bytes(),
    }
    [ada] = signing.verify_signers(signing.sign(files, signed.ada.signing_key()))
    assert (ada.vouched, ada.certified) == (False, False)


def test_a_report_from_a_newer_release_is_refused(signed, once):
    newer = (once / "report.json").read_bytes().replace(b'"format": 1', b'"format": 2', 1)
    files = {"report.json": newer, "report.pdf": (once / "report.pdf").read_bytes()}
    store_files(once, signing.sign(files, signed.ada.signing_key()))
    with pytest.raises(OverreadError, match="newer overread"):
        verify(once, trusted=fingerprint(signed.ada))


@pytest.mark.slow
def test_approving_a_run_that_did_not_pass_takes_a_reason_or_warns(
    chest, vault, overread, tmp_path
):
    run_audit(vault, Scripted(lambda _: "yes"), probes=("factuality",), findings=("effusion",))
    for name in ("bo", "cy"):
        vault.users.add(name, ["signer"], PASSPHRASE)
    approve = ("--meaning", "approved", "--out")
    assert "gave no reason" in overread("report", *approve, "one", "--reason", "\u200b ").stderr
    why = ("--reason", "A pilot\nonly. #panic()")
    assert overread("countersign", "one", "--user", "bo", *approve, "two", *why).stderr == ""
    with closing(store.unlock(vault.database.path.parent, "cy", PASSPHRASE)) as cy:
        countersign(cy, tmp_path / "two", tmp_path / "three", Signing("approved"))
    first = pages(tmp_path / "three")[0]
    assert "not a pass, and no reason was given." in first
    assert "Reason: A pilot only. #panic()" in first
    assert "Not a pass, and no reason was given." in first
    shown = overread("verify", "three", "--fingerprint", fingerprint(vault)).stdout
    assert re.findall(r"Reason +(.{10})", shown) == ["NONE GIVEN", "A pilot on", "NONE GIVEN"]

    statement = tmp_path / "two/countersignature.json"
    statement.write_text(statement.read_text().replace("A pilot", "A whim"))
    with pytest.raises(BadSignature):
        verify(tmp_path / "two", trusted=fingerprint(vault))
    with pytest.raises(OverreadError, match="reason is too long"):
        Signing("approved", reason="x" * 1001).attested("2030-01-01")
