import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from overread.core.errors import ModelError
from overread.ingest.synthetic import write_cohort
from overread.services.cohorts.ingest import ingest
from overread_models.workers import cluster
from ray_cluster import ADDRESS, HEAD, OTHER, credentials, two_nodes, until
from support import audit_as_ordered, without_network

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("lacking", "named"),
    [
        ("RAY_USE_TLS", "RAY_USE_TLS=1"),
        ("RAY_TLS_CA_CERT", "RAY_TLS_CA_CERT"),
        ("RAY_AUTH_MODE", "RAY_AUTH_MODE=token"),
        ("RAY_AUTH_TOKEN_PATH", "RAY_AUTH_TOKEN_PATH"),
    ],
)
def test_a_cluster_needs_tls_and_a_token(monkeypatch, tmp_path, lacking, named):
    for name, value in {**credentials(tmp_path), "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv(lacking)
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    with pytest.raises(ModelError) as refusal:
        cluster.validate_address(ADDRESS)
    assert named in refusal.value.cause + refusal.value.remedy


@pytest.mark.parametrize("address", ["", "auto", "ray://head:10001", "a:b@head:1", "head:port"])
def test_only_a_host_and_a_port_are_an_address(address):
    with pytest.raises(ModelError, match="not a cluster's address"):
        cluster.validate_address(address)


def test_a_run_that_loses_a_node_has_the_figures_of_a_local_run(
    overread, vault, folders, tiny, tmp_path
):
    if not (find_spec("ray") and without_network()):
        pytest.skip("it needs the `cluster` extra, and network namespaces")
    sheet = write_cohort(tmp_path / "export", 24, side=400)  # too large for one Ray message
    ingest(folders, vault, "chest", [sheet.parent], labels=sheet)
    environment = {**overread.environment, **credentials(tmp_path)}
    audit = [sys.executable, "-m", "overread", "audit", "--model", "tiny", "--cohort", "chest"]
    audit += ["--probes", "factuality,reliance", "--cluster", ADDRESS, "--json"]

    with two_nodes(environment) as (head, other, scratch), (tmp_path / "out").open("w") as out:
        (guess := tmp_path / "guess").write_text("0" * 64)
        stranger = {**environment, "RAY_AUTH_TOKEN_PATH": str(guess)}
        refused = subprocess.run([*head.entering(), *audit], env=stranger, capture_output=True)
        assert (refused.returncode, b"could not be joined" in refused.stderr) == (2, True)

        process = subprocess.Popen(
            [*head.entering(), *audit], env=environment, stdout=out, stderr=subprocess.PIPE
        )
        until(lambda: any(run.stats.computed for run in vault.runs.all()), process)
        # While this holds the vault's write lock, the run cannot end.
        with vault.database.transaction():
            assert not vault.runs.get(None).finished
            [worker] = [n for n, line in other.processes().items() if cluster.worker.MODULE in line]
            inherited = Path(f"/proc/{worker}/environ").read_text()
            assert "OVERREAD_PASSPHRASE_FILE" not in inherited
            other.kill()
        _, errors = process.communicate()
        assert process.returncode == 0, errors.decode()
        written = b"".join(path.read_bytes() for path in scratch.rglob("*") if path.is_file())
        assert written
        assert b"Answer the question" not in written

    spread = json.loads((tmp_path / "out").read_text())
    assert spread["model"]["cluster"] == ADDRESS
    assert {each["name"] for each in spread["model"]["workers"]} == {
        f"Node {HEAD}",
        f"Node {OTHER}",
    }
    sealed = {"seal": "namespace", "opened": f"Ray at {ADDRESS}", "relays": "fenced"}
    assert sealed.items() < spread["environment"].items()
    assert {each["seal"] for each in spread["model"]["workers"]} == {"namespace"}

    assert "cluster.join" in [entry.action for entry in vault.log.entries()]

    with vault.database.transaction() as db:  # or the local run would only use them again
        db.execute("UPDATE exchanges SET key = 'was ' || key")
    local = (
        audit_as_ordered(
            folders, vault, settings={"probes": ("factuality", "reliance")}, model="tiny"
        )
        .as_record()
        .as_json()
    )
    assert spread["requests"] == local["requests"]
    assert spread["requests"]["errors"] == 0 < spread["requests"]["computed"]
    for ours, theirs in zip(spread["metrics"], local["metrics"], strict=True):
        numbers = {key: pytest.approx(theirs[key], abs=1e-5) for key in ("value", "low", "high")}
        assert ours == theirs | numbers
