"""Native code in a real command tries to reach a server of the test's own, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from overread.sandbox import egress, kernel
from support import without_network

pytestmark = pytest.mark.skipif(not without_network(), reason="this host allows no namespaces")

TESTS = Path(__file__).parents[2]
WITHOUT_ROOT = ("unshare", "--map-user=1000", "--map-group=1000")
NAMESPACES_FORBIDDEN = (
    *("unshare", "--map-root-user", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"',
    "sh",
)

# A library that phones home as the command starts, and again as it ends.
INTRUDER = """
import atexit, json, os, pathlib, resource, sys
from native_connect import reaches

port = int(os.environ["DECOY_PORT"])
seen = {"before": reaches(port)}

@atexit.register
def again():
    from overread.sandbox import egress
    seen["native"] = reaches(port)
    try:
        seen["door"] = bool(egress.connect("127.0.0.1", port, 5))
    except PermissionError:
        seen["door"] = False
    seen["user"], seen["core"] = os.getuid(), resource.getrlimit(resource.RLIMIT_CORE)[1]
    seen["powers"] = "CapEff:\\t0000000000000000" not in open("/proc/self/status").read()
    pathlib.Path("seen.json").write_text(json.dumps(seen))
"""

# A driver that starts only where it can see the host's network, or make a socket.
DRIVER = """
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
int cuInit(unsigned flags) {
    char here[64] = {0}, *needs = getenv("DRIVER_NEEDS");
    if (!strcmp(needs, "a GPU") || readlink("/proc/self/ns/net", here, 63) < 0) return 100;
    if (strcmp(here, getenv("HOST_NETWORK"))) return 304;
    return !strcmp(needs, "sockets") && socket(AF_INET, SOCK_STREAM, 0) < 0 ? 304 : 0;
}
int cuDeviceGet(int *device, int ordinal) { return 100; }
int cuDeviceGetCount(int *count) { return 100; }
"""


@pytest.fixture
def decoy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def intruded(overread, decoy):
    """What the intruder saw in the last command."""
    (folder := overread.scratch / "intruder").mkdir()
    (folder / "sitecustomize.py").write_text(INTRUDER)
    path = os.pathsep.join([str(folder), str(TESTS), os.environ.get("PYTHONPATH", "")])
    overread.environment |= {"PYTHONPATH": path, "DECOY_PORT": str(decoy)}
    return lambda: json.loads((overread.scratch / "seen.json").read_text())


AGREEABLE = """
import pathlib

def answer(turns, *_):
    if "effusion" in turns[0][1] and pathlib.Path("broken").exists():
        raise RuntimeError
    return "Yes."
"""


@pytest.fixture
def served(tmp_path):
    """The flags that audit a server on loopback."""
    (tmp_path / "agreeable.py").write_text(AGREEABLE)
    example = TESTS.parent / "examples/serve_function.py"
    command = [sys.executable, example, "agreeable:answer", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        yield ["--model", url, "--served-model=m", "--cohort=chest", "--probes=factuality"]
        server.kill()


def seal_of(doctor):
    [check] = [each for each in doctor["checks"] if each["topic"] == "Network seal"]
    return check


@pytest.mark.slow
@pytest.mark.parametrize(
    ("under", "cap", "level", "passes"),
    [
        ((), "", "namespace", False),
        (WITHOUT_ROOT, "", "namespace", False),
        (NAMESPACES_FORBIDDEN, "", "seccomp", False),
        (WITHOUT_ROOT, "seccomp", "seccomp", False),
        ((), "python", "python", True),
    ],
)
def test_the_level_that_is_stated_is_the_one_that_holds(
    overread, intruded, under, cap, level, passes
):
    check = seal_of(overread.json("doctor", online=True, under=under, OVERREAD_SEAL=cap))
    seen = intruded()
    assert check["detail"].startswith(f"level: {level}")
    assert (check["status"] == "ok") is not passes
    assert (seen["before"], seen["native"], seen["door"], seen["core"]) == (True, passes, False, 0)
    if under == WITHOUT_ROOT:
        assert (seen["user"], seen["powers"]) == (1000, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["ingest", "results", "report", "held", "vault", "review", "tui", "pairs", "cases"]
)
def test_a_command_is_sealed_before_it_reads_its_arguments(overread, intruded, command):
    overread(command, "--help", online=True, under=WITHOUT_ROOT)
    assert (intruded()["before"], intruded()["native"]) == (True, False)


@pytest.mark.slow
def test_a_parent_that_ignores_its_children_costs_neither_seal_nor_server(overread, served, chest):
    found = overread.json("audit", *served, online=True, under=("env", "--ignore-signal=CHLD"))
    assert (found["environment"]["seal"], found["requests"]["errors"]) == ("namespace", 0)


def test_an_unknown_level_is_refused(overread):
    assert "seccomp" in overread("doctor", code=2, OVERREAD_SEAL="none").stderr


@pytest.mark.slow
def test_a_server_alone_is_opened_and_the_weakest_sitting_is_recorded(
    overread, intruded, served, chest, vault, tmp_path
):
    (tmp_path / "broken").touch()  # so that there is something to resume
    again = overread.json("audit", *served, "--limit=1", online=True, under=WITHOUT_ROOT)
    assert (again["environment"]["seal"], again["requests"]["errors"]) == ("namespace", 1)
    assert (intruded()["native"], intruded()["door"]) == (False, False)

    for cap in ("seccomp", "namespace"):
        again = overread.json("audit", "--resume", again["run"], online=True, OVERREAD_SEAL=cap)
        assert (again["environment"]["seal"], again["complete"]) == ("seccomp", True)
        assert (intruded()["native"], intruded()["door"]) == (False, False)

    assert overread.json("audit", "--rescore", again["run"])["environment"]["seal"] == "seccomp"
    overread("report", "--out", "out")
    out = overread.scratch / "out"
    assert json.loads((out / "report.json").read_text())["environment"]["seal"] == "seccomp"
    text = " ".join(
        subprocess.check_output(["pdftotext", out / "report.pdf", "-"], text=True).split()
    )
    assert "Level: seccomp. The kernel refused" in text
    assert "allowed to the model" in text


@pytest.mark.slow
def test_a_judges_server_that_is_needed_only_later_can_still_be_reached(overread, served):
    program = """
import sys
from overread import sandbox
from overread.sandbox import egress
egress.prepare(wanted=True); sandbox.enter()
from overread.core.choices import JudgeChoice
from overread.services.folders import Folders
from overread.services.models import judges, resolver
folders, choice = Folders.from_environment(), JudgeChoice(model=sys.argv[1], served_model="m")
if sys.argv[2:]:
    resolver.allow_later_connection(folders, choice)
egress.shut()
judges.choose_judge(folders, choice)
"""
    command = [*WITHOUT_ROOT, sys.executable, "-c", program, served[1]]
    refused = subprocess.run(command, env=overread.environment, capture_output=True, text=True)
    assert "PermissionError" in refused.stderr
    subprocess.run([*command, "allowed"], env=overread.environment, check=True)


@pytest.mark.slow
def test_a_job_of_the_sealed_ui_reaches_its_server(overread, served, chest):
    program = """
import json, sys
from overread import sandbox
from overread.sandbox import egress
egress.prepare(wanted=True); sandbox.enter()
from overread.core.events import RunStarted
from overread.services.folders import Folders, filed_secret
from overread.services.jobs import processes, specs
job = specs.parse_job(sys.argv[1])
processes.wait_for(Folders.from_environment(), job, filed_secret(), lambda *_: 0, RunStarted)
"""
    model = {"model": served[1], "served_model": "m"}
    spec = {"cohort": "chest", "model": model, "overrides": {"probes": ["factuality"]}}
    job = json.dumps({"kind": "audit", "user": "ada", "audit": spec})
    subprocess.run(
        [*WITHOUT_ROOT, sys.executable, "-c", program, job], env=overread.environment, check=True
    )
    found = overread.json("results")
    assert (found["environment"]["seal"], found["requests"]["computed"]) == ("namespace", 48)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["namespace", "seccomp"])
def test_the_receiver_listens_and_reaches_nothing(overread, intruded, vault, level):
    receiver = overread.start(
        *("listen", "--cohort", "c", "--port", 0, "--allow", "PACS@127.0.0.1"),
        online=True,
        under=WITHOUT_ROOT,
        OVERREAD_SEAL=level,
    )
    try:
        port = int(receiver.stderr.readline().split("port ")[1].split(",")[0])
        (caller := AE("PACS")).add_requested_context(Verification)
        association = caller.associate("127.0.0.1", port, ae_title="OVERREAD")
        assert association.send_c_echo().Status == 0
        association.release()
    finally:
        receiver.send_signal(signal.SIGTERM)
        receiver.communicate()
    assert (receiver.returncode, intruded()["native"], intruded()["door"]) == (0, False, False)


@pytest.mark.skipif(not kernel.can_ask(), reason="it needs Linux 5.7 and libseccomp 2.5")
def test_a_relay_reaches_only_the_machines_that_are_named(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    channel, lifeline = egress.relay("native_connect", ["127.0.0.2"])
    with socket.socket(fileno=channel) as relay, relay.makefile("rw") as lines:
        for host, reached in (("127.0.0.2", "True\n"), ("127.0.0.3", "False\n")):
            with socket.create_server((host, 0)) as server:
                print(*server.getsockname(), file=lines, flush=True)
                assert lines.readline() == reached
        os.close(lifeline)
        assert lines.readline() == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("needs", "level", "warnings"),
    [("the network", "seccomp", 1), ("sockets", "python", 2), ("a GPU", "namespace", 0)],
)
def test_the_seal_gives_way_only_to_a_driver_that_works_without_it(
    overread, tmp_path, needs, level, warnings
):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compiler, input=DRIVER, text=True, check=True)
    done = overread(
        *("doctor", "--json"),
        online=True,
        LD_LIBRARY_PATH=tmp_path,
        DRIVER_NEEDS=needs,
        HOST_NETWORK=Path("/proc/self/ns/net").readlink(),
    )
    detail = seal_of(json.loads(done.stdout))["detail"]
    assert detail.startswith(f"level: {level}")
    assert detail.count("CUDA does not start") == done.stderr.count("CUDA does not") == warnings
