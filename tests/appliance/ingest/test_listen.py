"""`overread listen`, against DCMTK's senders, in a network namespace that has only loopback."""

import json
import re
import signal
import subprocess
import sys

import pytest

from exports import dcmtk, film
from hospital_reports import EFFUSION, NORMAL, structured
from overread.ingest.scan import load
from overread.services.cohorts.reports.taking import ReportOptions
from support import DATA, without_network

pytestmark = pytest.mark.slow

CASES = DATA / "dicom-cases/files"
STUDY = {"StudyInstanceUID": "1.2.3", "PatientID": "P", "AccessionNumber": "00771"}
LOOPBACK_UP = (
    "import fcntl, socket, struct;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)


class Receiver:
    def __init__(self, overread, inside, *flags):
        self.inside = inside
        self.process = overread.start(
            *("listen", "--cohort", "chest", "--port", 0, "--json", *flags),
            online=True,
            under=inside,
        )
        line = self.process.stderr.readline()
        assert "Listening" in line, line
        self.port = re.search(r"port (\d+)", line)[1]

    def send(self, *arguments, tool="storescu", caller="PACS", called="OVERREAD"):
        command = [dcmtk(tool), "-aet", caller, "-aec", called, "127.0.0.1", self.port, *arguments]
        return subprocess.run([*self.inside, *command], capture_output=True).returncode == 0

    def stop(self, blow=signal.SIGINT):
        self.process.send_signal(blow)
        out, self.said = self.process.communicate()
        assert self.process.returncode == 0, self.said
        return json.loads(out)["outcomes"]


@pytest.fixture
def inside():
    """The prefix that runs a command on a host with only loopback."""
    if not without_network():
        yield []
        return
    keep = [*without_network(), sys.executable, "-c", LOOPBACK_UP + "; input('up')"]
    with subprocess.Popen(keep, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.read(2) == b"up"
        yield ["nsenter", f"--target={keeper.pid}", "--user", "--net", "--preserve-credentials"]
        keeper.kill()


@pytest.fixture
def listen(overread, vault, inside):
    started = []

    def start(*flags):
        started.append(Receiver(overread, inside, *flags))
        return started[-1]

    yield start
    for receiver in started:
        receiver.process.kill()
        receiver.process.wait()


def test_what_is_sent_lands_in_the_vault_and_can_be_labelled(listen, site, overread):
    lateral = film(site.export / "a", ViewPosition="LL", **STUDY)
    frontal = film(site.export / "b", ViewPosition="PA", **STUDY)
    named = next((CASES / "identifiers_everywhere").rglob("*.dcm"))
    receiver = listen("--allow", "PACS@127.0.0.0/8")
    assert receiver.send(tool="echoscu")
    assert receiver.send(lateral, frontal, lateral, CASES / "burned_in_declared/image.dcm")
    assert receiver.send("--propose-jpeg8", named)
    assert not receiver.send(film(site.export / "short", Rows=99))

    summary = site("Accession,Mass\n771,1\nACC6630291,0\n", paths=[])
    labelled = {item.image: item.gold for item in site.cohort.items}
    assert labelled == {load(frontal)[1].view(): "yes", load(named)[1].view(): "no"}
    assert (summary.images, summary.held) == (2, 1)
    assert receiver.stop() == {"stored": 3, "duplicate": 1, "burned_in": 1, "truncated": 1}
    assert "thistlewick" not in receiver.said.lower()
    assert not any(overread.temporary.iterdir())


def test_a_series_that_arrives_out_of_order_gives_its_middle_slice(listen, site):
    series = {"Modality": "CT", "SeriesInstanceUID": "1.2.3.4", **STUDY}
    files = [film(site.export / str(n), InstanceNumber=n, **series) for n in range(5)]
    receiver = listen("--allow", "PACS")
    assert receiver.send(files[2], files[0])
    assert receiver.send(files[4], files[1], files[3])
    receiver.process.kill()
    assert [case.image for case in site.cohort.cases] == [load(files[2])[1].view()]


def test_only_callers_on_the_list_are_heard(listen, site):
    image = film(site.export / "a")
    receiver = listen("--allow", "PACS", "--allow", "WARD@127.0.0.2")
    assert not receiver.send(image, caller="OTHER")
    assert not receiver.send(image, caller="WARD")
    assert not receiver.send(image, called="ELSEWHERE")
    assert not receiver.send(tool="echoscu", caller="OTHER")
    assert receiver.send(tool="echoscu")
    assert (receiver.stop(signal.SIGTERM), site.cohort.cases) == ({}, ())
    assert [entry.action for entry in site.vault.log.entries()].count("listen.refuse") == 3


def test_tls_turns_away_plain_callers_and_unknown_certificates(listen, site, tmp_path):
    def pair(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        making = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -days 2".split()
        command = ["openssl", *making, "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        return key, certificate

    (key, ours), pacs, stranger = map(pair, ("overread", "pacs", "stranger"))
    image = film(site.export / "a")
    receiver = listen("--allow", "PACS", "--tls-cert", ours, "--tls-key", key, "--tls-ca", pacs[1])
    assert not receiver.send(image)
    assert not receiver.send("+tls", *stranger, "+cf", ours, image)
    assert receiver.send("+tls", *pacs, "+cf", ours, image)
    assert receiver.stop() == {"stored": 1}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--allow"),
        ("--allow PACS@pacs.example", "not an IP address"),
        ("--allow PACS --bind nowhere", "Cannot listen"),
        ("--allow PACS --tls-cert passphrase", "cannot be loaded"),
    ],
)
def test_a_bad_setting_starts_nothing(overread, vault, flags, cause):
    assert cause in overread("listen", "--cohort", "chest", *flags.split(), code=2).stderr
    assert vault.cohorts.names() == []


def test_a_structured_report_is_taken_before_or_after_its_image(listen, site):
    early = structured(site.export / "early", "A101", EFFUSION)
    site(paths=[], reports=ReportOptions([early], ["effusion"]))
    numbers = ("A101", "A102")
    images = [film(site.export / n, AccessionNumber=n, PatientID=f"P{n}") for n in numbers]
    receiver = listen("--allow", "PACS")
    assert receiver.send(*images, early, structured(site.export / "late", "A102", NORMAL))
    assert receiver.stop() == {"stored": 2, "duplicate": 1, "report": 1}
    assert {e.case.report: e.gold for e in site.cohort.items} == {EFFUSION: "yes", NORMAL: "no"}
