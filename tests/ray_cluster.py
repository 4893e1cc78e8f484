"""A real Ray cluster of two nodes, each in namespaces of its own, with no route out.

Each node has its own processes too, so killing its first kills them all, and leaves nothing behind.
"""

import datetime
import ipaddress
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HEAD, OTHER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"

_RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def credentials(folder):
    """The variables for TLS and a token. One self-signed certificate serves both nodes."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=ray")
    hosts = [x509.IPAddress(ipaddress.ip_address(each)) for each in (HEAD, OTHER, "127.0.0.1")]
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([*hosts, x509.DNSName("localhost")]), False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "ray.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "ray.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    (folder / "token").write_text(secrets.token_hex(32))
    return {
        "RAY_USE_TLS": "1",
        "RAY_TLS_SERVER_CERT": str(folder / "ray.crt"),
        "RAY_TLS_CA_CERT": str(folder / "ray.crt"),
        "RAY_TLS_SERVER_KEY": str(folder / "ray.key"),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
    }


class Machine:
    """Its first process waits on a pipe from the test, so it also ends if the test is killed."""

    def __init__(self, beside=None):
        user = beside.entering("--user") if beside else []
        self._keeper = subprocess.Popen(
            [
                *(*user, "unshare", *([] if beside else ["--map-root-user"])),
                *("--net", "--pid", "--mount-proc", "--kill-child"),
                *("sh", "-c", "echo up && exec cat"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout.readline() == b"up\n"
        keeper = self._keeper.pid
        self.first = int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text())
        assert self._namespace("net") != Path("/proc/self/ns/net").readlink()

    def entering(self, *kinds):
        kinds = kinds or ("--user", "--net", "--pid", "--mount")
        return ["nsenter", f"--target={self.first}", "--preserve-credentials", *kinds, "--"]

    def ip(self, *lines):
        prefix = self.entering("--user", "--net")
        path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
        command = [*prefix, shutil.which("ip", path=path), "-batch", "-"]
        subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)

    def processes(self):
        """The command line of each, by its id out here."""
        found, own = {}, self._namespace("pid")
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "ns" / "pid").readlink() == own:
                    found[int(process.name)] = (process / "cmdline").read_text(errors="replace")
            except OSError:
                continue
        return found

    def kill(self):
        self._keeper.stdin.close()
        self._keeper.wait()
        self._keeper.stdout.close()

    def _namespace(self, kind):
        return Path(f"/proc/{self.first}/ns/{kind}").readlink()


@contextmanager
def two_nodes(environment):
    """The head and the other node, with the folder that Ray writes in."""
    with ExitStack() as stack:
        # A socket's path must be short.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp")))
        stack.callback((head := Machine()).kill)
        stack.callback((other := Machine(beside=head)).kill)
        head.ip(f"link add wire type veth peer name wire netns {other.first}")
        head.ip(f"address add {HEAD}/32 dev lo")  # the wire goes with the other node
        for machine, address in ((head, HEAD), (other, OTHER)):
            machine.ip(f"address add {address}/24 dev wire", "link set wire up", "link set lo up")

        def start(machine, address, *flags):
            with (scratch / f"{address}.log").open("w") as log:
                ended = subprocess.run(
                    [
                        *(*machine.entering(), *_RAY, "start", f"--node-ip-address={address}"),
                        *("--num-cpus=1", "--num-gpus=0", "--object-store-memory=80000000"),
                        *("--disable-usage-stats", *flags),
                    ],
                    env={**environment, **_FORBEARING},
                    stdout=log,
                    stderr=log,
                )
            assert ended.returncode == 0, (scratch / f"{address}.log").read_text()

        start(head, HEAD, "--head", "--include-dashboard=false", f"--temp-dir={scratch}")
        start(other, OTHER, f"--address={ADDRESS}")
        yield head, other, scratch


_FORBEARING = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}


def until(holds, process):
    """Wait for something to hold, which it must before the process ends."""
    while not holds():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.02)
