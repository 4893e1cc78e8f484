"""The real command against Orthanc and dcmqrscp, in a namespace with nothing but loopback."""

import json
import signal

import pytest
from pydicom import uid

from pacs_studies import film, listed, saved
from ray_cluster import credentials, until
from real_pacs import Hospital

pytestmark = pytest.mark.slow

FAST = ("--rate", 60_000, "--retries", 0)


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    with Hospital(tmp_path_factory.mktemp("h")) as opened:
        yield opened


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    first = film("ACC100", "MRN1")
    films = [
        *(first, film("ACC100", "MRN1", beside=first, ViewPosition="LL")),
        *(film("000200", "MRN2"), film("ACC300", "MRN3"), film("ACC300", "MRN4")),
        film("ACC1000", "MRN5"),
        # MRN1's other studies. The prior is that of March.
        *(film(f"OLD{month}", "MRN1", f"2024{month:02}01") for month in (1, 2, 3)),
        film("KNEE", "MRN1", "20240501", BodyPartExamined="KNEE"),
        film("LATER", "MRN1", "20240701"),
    ]
    return saved(films, tmp_path_factory.mktemp("films"))


@pytest.fixture(scope="module")
def orthanc(hospital, files, tmp_path_factory):
    packed = film("PACKED", "MRN6")
    packed.compress(uid.RLELossless, generate_instance_uid=False)
    rare = film("PACKED", "MRN6", beside=packed, SOPClassUID=uid.XRayAngiographicImageStorage)
    more = saved([packed, rare], tmp_path_factory.mktemp("more"))
    return hospital.orthanc([*files, *more], LimitFindResults=2)


@pytest.fixture(scope="module")
def dcmqrscp(hospital, files):
    return hospital.dcmqrscp(files)


@pytest.fixture
def pull(overread, vault, hospital, tmp_path):
    def run(source, numbers, *flags, code=0):
        sheet = listed(tmp_path, *numbers)
        arguments = ("pull", source, "--accessions", sheet, "--cohort", "chest", *FAST, *flags)
        return overread(*arguments, code=code, **hospital.inside)

    return run


@pytest.mark.parametrize(
    ("server", "way", "flags"),
    [
        ("orthanc", "dicom", ()),
        ("orthanc", "dicom", ("--move",)),
        ("orthanc", "web", ()),
        ("dcmqrscp", "dicom", ()),
        ("dcmqrscp", "dicom", ("--move",)),
    ],
)
def test_each_way_fetches_the_list_and_the_prior(
    server, way, flags, request, pull, vault, overread
):
    source = getattr(request.getfixturevalue(server), way)
    numbers = ("ACC100", "200", "ACC300", "ACC1*", "GONE", "ACC100")
    ended = pull(source, numbers, *flags, "--priors", "--json", "--missing", "missing.csv")
    summary = json.loads(ended.stdout)
    counts = ("images", "patients", "accessions", "fetched", "priors", "not_found", "ambiguous")
    assert [summary[key] for key in counts] == [3, 2, 5, 2, 1, 2, 1]
    assert (summary["rows"]["not_found"], summary["rows"]["ambiguous"]) == ([5, 6], [4])
    [case] = [each for each in vault.cohorts.load("chest").cases if each.prior]
    assert (case.date, case.prior.date, len(case.films)) == ("2024-06-01", "2024-03-01", 1)

    missing = (overread.scratch / "missing.csv").read_text("utf-8-sig").split()
    assert missing[1:] == ["ACC300,4,ambiguous", "ACC1*,5,not_found", "GONE,6,not_found"]
    logged = [entry.as_text() for entry in vault.log.entries()]
    told = "".join([ended.stdout, ended.stderr, *logged])
    assert [word for word in ("ACC", "MRN", "GONE", "Quixote") if word in told] == []
    assert list(overread.temporary.iterdir()) == []


def test_rare_objects_tls_and_refusals(
    hospital, files, orthanc, dcmqrscp, folders, vault, tmp_path
):
    """Debian's Orthanc crashes on any HTTPS request, so test_pull.py has DICOMweb under TLS."""
    credentials(tmp_path)
    certificate, key = str(tmp_path / "ray.crt"), str(tmp_path / "ray.key")
    secured = hospital.orthanc(
        files[:2],
        DicomTlsEnabled=True,
        DicomTlsTrustedCertificates=certificate,
        DicomTlsCertificate=certificate,
        DicomTlsPrivateKey=key,
        AuthenticationEnabled=True,
    )
    tls = {"tls_ca": certificate, "tls_cert": certificate, "tls_key": key}
    (secret := tmp_path / "secret").write_text("ada:s3cret\n")
    without_get = hospital.dcmqrscp(files[:1], "--disable-get")
    asked = [
        (orthanc.dicom, {"number": "PACKED"}, "Added 2."),  # compressed, and of a rare class
        (secured.dicom, tls, "Added 2."),
        (secured.dicom, tls | {"move": {}}, "Added 2."),
        (secured.web, {"credentials": str(secret)}, "Added 2."),
        (secured.web, {}, "wants credentials (HTTP status 401)"),
        (secured.dicom, {"tls": True}, "certificate is not trusted"),
        (secured.dicom, {"tls_ca": certificate}, "client certificate"),
        (secured.dicom, {}, "add --tls"),
        (orthanc.dicom.replace("PACS", "OTHER"), {}, "does not answer to OTHER"),
        (orthanc.dicom, {"title": "STRANGER"}, "let the AE title STRANGER query"),
        (orthanc.dicom, {"move": {"port": 11113}}, "at 127.0.0.1, port 11113"),
        (dcmqrscp.dicom, {"move": {}, "title": "NEW"}, "not know NEW as a C-MOVE destination"),
        (without_get.dicom, {}, "Add --move"),
    ]
    pulls = [{"source": source, "number": "ACC100"} | options for source, options, _ in asked]
    told = hospital.pull_each(folders.home, pulls)
    assert [line for (*_, said), line in zip(asked, told, strict=True) if said not in line] == []
    assert not {f"c{place}" for place in range(4, 10)} & set(vault.cohorts.names())


def test_ctrl_c_loses_nothing(overread, vault, hospital, orthanc, tmp_path, pull):
    numbers = ("ACC100", "000200", "ACC1000")
    arguments = ("--accessions", listed(tmp_path, *numbers), "--cohort", "chest", "--rate", 20)
    running = overread.start("pull", orthanc.dicom, *arguments, **hospital.inside)
    until(lambda: vault.pulls.done("chest"), running)
    running.send_signal(signal.SIGINT)
    assert running.communicate()[1].endswith("Stopped.\n")
    assert len(vault.cohorts.load("chest").cases) == 1
    summary = json.loads(pull(orthanc.dicom, numbers, "--json").stdout)
    assert [summary[key] for key in ("images", "fetched", "fetched_earlier")] == [3, 2, 1]
