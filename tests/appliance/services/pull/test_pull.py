"""A pull from archives that err: what it stores, what it refuses, and how it resumes."""

import copy
import ssl
import time

import pytest
from pydicom import Dataset
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind as Find

from overread.core.errors import CheckFailed, OverreadError
from overread.ingest.pacs.association import associate
from overread.ingest.pacs.pacing import Clock
from overread.ingest.pacs.peer import ArchiveAddress, Peer
from overread.ingest.picking import Filters
from overread.report.cautions import on_page_1
from overread.services.cohorts.listen import ReceiverSession
from overread.services.pull.pulling import prepare
from overread.services.pull.spec import MoveSpec, PullSpec
from overread.vault.erasure_scope import Scope
from pacs_studies import encoded, film, listed, pull
from ray_cluster import credentials
from scripted_pacs import dimse_archive, web_archive
from support import Scripted, run_audit

either = pytest.mark.parametrize("archive", [web_archive, dimse_archive])


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits of a second or more, which are not waited."""
    slept = []
    monkeypatch.setattr(Clock, "sleep", lambda _, s: slept.append(s) if s >= 1 else None)
    return slept


def two_views(accession, patient):
    lateral = film(accession, patient, ViewPosition="LL")
    return [lateral, film(accession, patient, beside=lateral)]


def views(vault):
    return sorted(case.view for case in vault.cohorts.load("chest").cases)


@either
@pytest.mark.parametrize("fault", ["cut", "short"])
def test_a_study_that_came_in_part_is_not_done(archive, fault, folders, vault):
    with archive([film("A1", "P1"), *two_views("A2", "P2")]) as shelf:
        shelf.faults = [None, fault]
        first = pull(folders, vault, shelf.source, "A1", "A2", retries=0)
        assert (first.fetched, first.rows["incomplete"]) == (1, [3])
        with pytest.raises(CheckFailed, match="did not come whole: 1"):
            first.require_complete()
        second = pull(folders, vault, shelf.source, "A1", "A2")
    assert (second.fetched, second.fetched_earlier, second.incomplete) == (1, 1, 0)
    assert shelf.retrieved == ["A1", "A2", "A2"]
    assert views(vault) == ["PA", "PA"]


def test_a_run_and_its_report_caution_until_every_study_is_whole(folders, vault, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("Accession,effusion\nA1,1\nA2,0\nA3,0\n")
    films = [film("A1", "P1"), *two_views("A2", "P2"), *two_views("A3", "P3")]
    with web_archive(films) as shelf:
        shelf.faults = [None, "short"]
        shelf.sends = {films[3].StudyInstanceUID: [films[3], encoded(films[4])[:-500]]}
        summary = pull(folders, vault, shelf.source, "A1", "A2", "A3", retries=0, labels=labels)
        assert any("only in part: 2." in each for each in summary.warnings)
        results = run_audit(vault, Scripted(lambda _: "Yes"), probes=["factuality"])
        assert any("only in part: under 11." in each for each in results.cautions)
        assert any("only in part: under 11." in e.fact for e in on_page_1(results, [], True))
        vault.erasures.erase(Scope([vault.pseudonym("patient", "P3")]))
        assert vault.pulls.partial_studies("chest") == 1
        pull(folders, vault, shelf.source, "A1", "A2")
    assert vault.pulls.partial_studies("chest") == 0


def test_a_pull_that_leaves_no_image_fails(folders, vault):
    with web_archive([film("A1", "P1")]) as shelf:
        summary = pull(folders, vault, shelf.source, "A1", "B", filters=Filters(("CT",)))
    with pytest.raises(CheckFailed, match="no image"):
        summary.require_complete()


def test_retries_back_off_and_heed_the_archive(folders, vault, waits):
    with web_archive(two_views("A1", "P1")) as shelf:
        shelf.faults = ["cut", "cut", 503, "cut"]
        summary = pull(folders, vault, shelf.source, "A1")
    assert waits == [1, 2, 7, 8]
    assert (summary.fetched, summary.objects, summary.added, summary.excluded) == (1, 2, 1, [])


def test_an_archive_that_goes_down_stops_the_pull(folders, vault):
    with web_archive([film(f"A{n}", f"P{n}") for n in range(9)]) as shelf:

        def go_down(event):
            shelf.status = 503 if getattr(event, "done", 1) else 200

        numbers = (f"A{n}" for n in range(9))
        with pytest.raises(OverreadError, match="503"):
            pull(folders, vault, shelf.source, *numbers, retries=0, listener=go_down)
    assert len(shelf.headers) == 2 + 3
    assert views(vault) == ["PA"]


def test_a_cohort_that_was_stopped_within_a_study_cannot_be_audited(folders, vault, monkeypatch):
    keep = ReceiverSession.keep

    def keep_one(session, content):
        if vault.cohorts.instances("chest"):
            raise KeyboardInterrupt
        return keep(session, content)

    with dimse_archive(two_views("A1", "P1")) as shelf:
        with monkeypatch.context() as patch:
            patch.setattr(ReceiverSession, "keep", keep_one)
            with pytest.raises(KeyboardInterrupt):
                pull(folders, vault, shelf.source, "A1")
        with pytest.raises(OverreadError, match="has not finished"):
            views(vault)
        assert vault.pulls.partial_studies("chest") == 1
        pull(folders, vault, shelf.source, "A1")
    assert views(vault) == ["PA"]


@either
def test_only_what_was_asked_for_is_stored(archive, folders, vault):
    films = [film("A1", "P1"), film("A10", "P2"), film("A2", "P3"), film("A3", "P4")]
    with archive(films) as shelf:
        shelf.sends = {
            films[0].StudyInstanceUID: films[:2],
            films[2].StudyInstanceUID: [film("A2", "OTHER", beside=films[2])],
            films[3].StudyInstanceUID: [film("A4", "P4", beside=films[3])],
        }
        summary = pull(folders, vault, shelf.source, "A1", "A2", "A3", "*", "A?", "A1\\A10")
    assert (summary.images, summary.rows["mismatched"], summary.not_found) == (1, [3, 4], 3)
    assert [query["AccessionNumber"] for query in shelf.queries] == ["A1", "A2", "A3"]
    assert any("another study, patient or number" in each for each in summary.warnings)


def test_a_number_may_have_several_studies_but_only_one_patient(folders, vault, tmp_path):
    films = [film("A1", "P1"), film("A1", "P1"), film("A2", "P2"), film("A2", "P3")]
    with web_archive([*films, film("077", "P4"), film("0077", "P4")]) as shelf:
        summary = pull(folders, vault, shelf.source, "A1", "A2", "77")
        assert (summary.images, summary.rows["ambiguous"]) == (2, [3, 4])
        named = pull(folders, vault, shelf.source, "AccessionNumber,MRN", "A2,P3")
    assert (named.images, named.ambiguous) == (3, 0)


def test_a_film_without_its_number_still_meets_its_label(folders, vault, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("Accession,effusion\nA1,1\n")
    with web_archive([indexed := film("A1", "P1")]) as shelf:
        (bare := copy.deepcopy(indexed)).AccessionNumber = ""
        shelf.sends = {indexed.StudyInstanceUID: [bare]}
        assert pull(folders, vault, shelf.source, "GONE", labels=labels).not_found == 1
        summary = pull(folders, vault, shelf.source, "A1", labels=labels)
    assert summary.findings["effusion"].positive == 1


def test_a_damaged_object_is_listed_and_asked_for_again(folders, vault):
    with web_archive([whole := film("A1", "P1")]) as shelf:
        shelf.sends = {whole.StudyInstanceUID: [encoded(whole)[:-500]]}
        summary = pull(folders, vault, shelf.source, "A1")
        assert [(each.file, each.reason) for each in summary.excluded] == [("row 2", "truncated")]
        shelf.sends = {}
        assert pull(folders, vault, shelf.source, "A1").images == 1


def test_erasure_and_again_make_a_study_be_fetched_anew(folders, vault):
    with web_archive([film("A1", "P1"), film("A2", "P2")]) as shelf:
        pull(folders, vault, shelf.source, "A1", "A2")
        vault.erasures.erase(Scope([vault.pseudonym("patient", "P1")]))
        pull(folders, vault, shelf.source, "A1", "A2")
        pull(folders, vault, shelf.source, "A2", again=True)
    assert shelf.retrieved == ["A1", "A2", "A1", "A2"]
    vault.erasures.erase(Scope(cohort="chest"))
    assert vault.pulls.done("chest") == set()


@pytest.mark.parametrize(("status", "said"), [(302, "redirect"), (401, "refused"), (404, "root")])
def test_an_http_refusal_is_final_and_quotes_nothing(status, said, folders, vault, tmp_path):
    (token := tmp_path / "token").write_text("t0ken\r\n")
    with web_archive([]) as shelf:
        shelf.status = status
        with pytest.raises(OverreadError) as raised:
            pull(folders, vault, shelf.source, "A1", credentials=token)
    told = raised.value.cause + raised.value.remedy
    assert said in told
    assert not any(word in told for word in ("Quixote", "A1", "t0ken"))
    assert [each["Authorization"] for each in shelf.headers] == ["Bearer t0ken"]


def test_dicomweb_under_tls_with_a_client_certificate(folders, vault, tmp_path):
    credentials(tmp_path)
    certificate, key = tmp_path / "ray.crt", tmp_path / "ray.key"
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    server.load_cert_chain(certificate, key)
    server.verify_mode = ssl.CERT_REQUIRED
    with web_archive([film("A1", "P1")], server) as shelf:
        for tls, said in (({}, "not trusted"), ({"tls_ca": certificate}, "gives no answer")):
            with pytest.raises(OverreadError, match=said):
                pull(folders, vault, shelf.source, "A1", **tls)
        assert shelf.headers == []
        tls = {"tls_ca": certificate, "tls_cert": certificate, "tls_key": key}
        assert pull(folders, vault, shelf.source, "A1", **tls).images == 1


def test_no_match_is_lost_if_pynetdicoms_reactor_is_paused_too_late():
    (query := Dataset()).AccessionNumber = "A1"
    with dimse_archive([film("A1", "P1")]) as shelf:
        association = associate(Peer(ArchiveAddress.parse(shelf.source), 5), "US", [Find], (), [])
        answers = association.send_c_find(query, Find)
        association._reactor_checkpoint.set()
        time.sleep(0.2)
        assert [status.get("Status") for status, _ in answers] == [0xFF00, 0]
        association.release()


def test_a_proxy_variable_is_ignored(folders, vault, monkeypatch):
    with web_archive([film("A1", "P1")]) as shelf, web_archive([]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.source)
        monkeypatch.setenv("no_proxy", "")
        assert pull(folders, vault, shelf.source, "A1").images == 1
    assert proxy.headers == []


def test_it_takes_an_operator_and_is_logged(folders, vault):
    with web_archive([film("A1", "P1")]) as shelf:
        pull(folders, vault, shelf.source, "A1", "B")
        assert vault.log.latest("pull.stop").detail["outcomes"] == {"fetched": 1, "not_found": 1}
        asked = len(shelf.headers)
        vault.users.set_roles("ada", ["admin", "reviewer"])
        with pytest.raises(OverreadError, match="operator role"):
            pull(folders, vault, shelf.source, "B")
    assert len(shelf.headers) == asked


def checked(folders, source, **options):
    """Only checks the options. Nothing is connected to."""
    sheet = listed(folders.home.parent, "A1")
    return prepare(folders, PullSpec(source=source, accessions=sheet, cohort="c", **options))


@pytest.mark.parametrize(
    ("source", "options", "said"),
    [
        ("dicom://127.0.0.1:104", {}, "not an archive's address"),
        ("https://ada:s3cret@localhost/web", {}, "not an archive's address"),
        ("localhost:104", {}, "not an archive's address"),
        ("dicom://A_TITLE_THAT_IS_TOO_LONG@localhost", {}, "not an AE title"),
        ("http://localhost/web", {"tls": True}, "has no TLS"),
        ("http://localhost/web", {"move": MoveSpec()}, "no C-MOVE"),
        ("dicom://A@localhost", {"move": MoveSpec(), "tls": True}, "needs a certificate"),
        ("dicom://A@localhost", {"hours": "7pm-7am"}, "not a period"),
    ],
)
def test_bad_options_are_refused_beforehand(source, options, said, folders):
    with pytest.raises(OverreadError, match=said) as raised:
        checked(folders, source, **options)
    assert "s3cret" not in raised.value.cause


def test_another_host_must_be_on_the_allow_list(folders):
    folders.home.mkdir()
    (folders.home / "settings.toml").write_text('allowed_servers = ["dicom://pacs.example:104"]')
    assert checked(folders, "dicom://MAIN@PACS.example").peer.address.title == "MAIN"
    for source in ("dicom://A@pacs.example:105", "http://pacs.example:104", "dicom://A@x.example"):
        with pytest.raises(OverreadError, match="allow-list"):
            checked(folders, source)


def test_a_later_pull_still_counts_the_readers_disagreement(folders, vault, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("Accession,Reader,effusion\nA1,a,1\nA1,b,0\n")
    with web_archive([film("A1", "P1")]) as shelf:
        first = pull(folders, vault, shelf.source, "A1", labels=labels)
        assert pull(folders, vault, shelf.source, "A1").readers == first.readers != {}
