"""Real archives, Orthanc and DCMTK's dcmqrscp, in a network namespace with nothing but loopback.

    with Hospital(folder) as hospital:
        orthanc = hospital.orthanc(files)
        overread("pull", orthanc.dicom, ..., **hospital.inside)

Both servers listen on every address, so they are never started anywhere else. They share the
namespace's process table, and end with it.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from ray_cluster import Machine

TITLE, RECEIVER_PORT = "PACS", 11112
USER, PASSWORD = "ada", "s3cret"


@dataclass(frozen=True)
class Server:
    """`dicom` and `web` are sources for `overread pull`."""

    dicom: str
    web: str = ""


class Hospital:
    def __init__(self, folder):
        self._folder, self._ports, self._servers = Path(folder), count(4242), []

    def __enter__(self):
        self._machine = Machine()
        self._machine.ip("link set lo up")
        self.prefix = self._machine.entering("--user", "--net")
        self.inside = {"online": True, "under": self.prefix}
        return self

    def __exit__(self, *_):
        self._machine.kill()
        for server in self._servers:
            server.wait()

    def orthanc(self, files, **settings):
        """An Orthanc that holds these files, and knows OVERREAD. `settings` change its own."""
        dicom, web = next(self._ports), next(self._ports)
        (folder := self._folder / f"orthanc-{dicom}").mkdir()
        if settings.get("AuthenticationEnabled"):
            settings["RegisteredUsers"] = {USER: PASSWORD}
        self._start(orthanc_command(folder, dicom, web, **settings), folder, [dicom, web])
        subprocess.run([*self.prefix, *upload_command(web, files)], check=True)
        return Server(f"dicom://{TITLE}@127.0.0.1:{dicom}", f"http://127.0.0.1:{web}/dicom-web")

    def dcmqrscp(self, files, *flags):
        """A dcmqrscp that holds these files, and knows OVERREAD as a destination."""
        port = next(self._ports)
        (folder := self._folder / f"qr{port}").mkdir()
        subprocess.run(["dcmqridx", folder, *files], check=True, capture_output=True)
        (folder / "qr.cfg").write_text(
            f"NetworkTCPPort = {port}\nMaxPDUSize = 16384\nMaxAssociations = 16\n"
            f"HostTable BEGIN\nus = (OVERREAD, 127.0.0.1, {RECEIVER_PORT})\nHostTable END\n"
            "VendorTable BEGIN\nVendorTable END\n"
            f"AETable BEGIN\n{TITLE} {folder} R (500, 1024mb) ANY\nAETable END\n"
        )
        self._start(["dcmqrscp", "--config", folder / "qr.cfg", *flags], folder, [port])
        return Server(f"dicom://{TITLE}@127.0.0.1:{port}")

    def pull_each(self, home, pulls):
        """Return a line on how each pull ended. They share a process, as starting one is slow."""
        command = [*self.prefix, sys.executable, "-m", "pacs_studies", home, json.dumps(pulls)]
        return subprocess.check_output(command, cwd=Path(__file__).parent, text=True).splitlines()

    def _start(self, command, folder, ports):
        with (folder / "log").open("w") as log:
            server = subprocess.Popen(
                [*self._machine.entering(), *command],
                env={**os.environ, "TCP_NODELAY": "1"},
                stdout=log,
                stderr=log,
            )
        self._servers.append(server)
        while not self._listening().issuperset(ports):
            assert server.poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        return server

    def _listening(self):
        rows = Path(f"/proc/{self._machine.first}/net/tcp").read_text().splitlines()[1:]
        return {int(row[1][-4:], 16) for row in map(str.split, rows) if row[3] == "0A"}


def orthanc_command(folder, dicom, web, **settings):
    """Write an Orthanc's settings, and return its command. Run that only in a namespace."""
    if not (root := os.environ.get("OVERREAD_TEST_ORTHANC")):
        pytest.skip("OVERREAD_TEST_ORTHANC does not name the folder of tools/unpack-orthanc")
    known = {"AET": "OVERREAD", "Host": "127.0.0.1", "Port": RECEIVER_PORT}
    known["UseDicomTls"] = settings.get("DicomTlsEnabled", False)
    usual = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "SyncStorageArea": False,
        "HttpPort": web,
        "DicomPort": dicom,
        "HttpThreadsCount": 4,
        "Plugins": [str(each) for each in Path(root).glob("usr/lib/orthanc/*DicomWeb.so*")],
        "DicomAet": TITLE,
        "DicomCheckCalledAet": True,
        "DicomModalities": {"overread": known},
    }
    (folder / "orthanc.json").write_text(json.dumps(usual | settings))
    return [str(Path(root, "usr/sbin/Orthanc")), str(folder / "orthanc.json")]


def upload_command(web, files):
    """The command that fills an Orthanc, once that has started."""
    return [sys.executable, "-c", _UPLOAD, str(web), f"{USER}:{PASSWORD}", *map(str, files)]


_UPLOAD = """
import base64, http.client, sys, time

port, secret, *names = sys.argv[1:]
headers = {"Authorization": "Basic " + base64.b64encode(secret.encode()).decode()}
for name in names:
    connection = http.client.HTTPConnection("127.0.0.1", int(port))
    for _ in range(1200):
        try:
            connection.connect()
            break
        except ConnectionRefusedError:
            time.sleep(0.05)
    connection.request("POST", "/instances", open(name, "rb").read(), headers)
    assert connection.getresponse().status == 200
"""
