"""The real installer and real bundles, with a stand-in for overread's own wheel."""

import ensurepip
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from overread.core.errors import ModelError, OverreadError
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_bundle import licences, weights, wheels
from overread_bundle.assembling import PACKAGING, assemble
from overread_bundle.collecting import BundleSpec
from overread_setup import Refusal, actions, layout, signed
from stand_ins import overread_wheel, wheel
from support import audit_as_ordered, without_network
from workstation import steps, workstation

pytestmark = pytest.mark.skipif(not without_network(), reason="this host allows no namespaces")

GPU_UNIT = "overread-gpu.service"
PIP = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"), None) or next(
    Path("/usr/share/python-wheels").glob("pip-*.whl")
)


@pytest.fixture
def station():
    with workstation() as made:
        yield made


@pytest.fixture
def bundle(station, tmp_path):
    """Unpacks one on the workstation. Returns its folder's name, and its signer."""

    def make(version, key="key", sound=True, models=()):
        if not (key := tmp_path / key).exists():
            signed.make_key(key)
        found = [wheels.read(path) for path in (overread_wheel(tmp_path, version, sound), PIP)]
        made = assemble(BundleSpec("cpu"), found, models, key=key, out=tmp_path)
        with tarfile.open(made) as archive:
            archive.extractall(station.home, filter="data")
        return made.stem, signed.fingerprint(signed.public_key(key))

    return make


def records(station):
    paths = sorted((station.prefix / "lib/overread/records").glob("*/installation.json"))
    return [json.loads(path.read_text()) for path in paths]


def contents(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


@pytest.mark.slow
def test_upgrade_rollback_and_removal_leave_the_site_alone(station, bundle, vault, folders):
    vault.close()
    site = shutil.copytree(folders.home, station.home / "site")
    subprocess.run(["chown", "-R", f"--reference={station.home}", site], check=True)
    station.environment["OVERREAD_HOME"], before = str(site), contents(site)

    (first, signer), (second, _) = bundle("1.0"), bundle("2.0")
    station(f"{first}/install.sh --fingerprint {signer.upper()}")
    assert "vault backup" not in station(f"{second}/install.sh")  # the same key and formats
    assert station("overread --version") == "2.0\n"

    assert "not signed by the key" in station(f"{bundle('3.0', key='other')[0]}/install.sh", code=1)
    assert "failed its checks" in station(f"{bundle('4.0', sound=False)[0]}/install.sh", code=1)
    listed = station("overread-setup list")
    assert re.fullmatch(r"1\.0-cpu-\w{8}  previous\n2\.0-cpu-\w{8}  current\n", listed)

    assert station("overread-setup rollback >/dev/null; overread --version") == "1.0\n"
    assert "is in use" in station(f"overread-setup remove {listed.split()[0]}", code=2)
    with subprocess.Popen(
        [station.prefix / "bin/overread", "audit"], stdout=subprocess.PIPE, env={}
    ) as run:
        run.stdout.readline()
        refusal = station("overread-setup uninstall", code=2)
        run.kill()
    assert f"Process {run.pid} is running" in refusal

    station(steps("Upgrading, rolling back and removing"))
    assert "Verified OK" in station(steps("The installation record"))
    assert [
        (each["action"], each.get("result"), str(each.get("in_use"))[:3])
        for each in records(station)
    ] == [
        *(("install", "passed", "1.0"), ("install", "passed", "2.0"), ("install", "failed", "2.0")),
        *(("rollback", None, "1.0"), ("rollback", None, "2.0"), ("uninstall", None, "Non")),
    ]
    left = [path for path in station.prefix.rglob("*") if path.is_file() or path.is_symlink()]
    assert {path.parents[1].name for path in left} == {"records"}
    assert contents(site) == before


@pytest.mark.slow
def test_it_says_what_a_rollback_to_a_version_of_older_formats_cannot_undo(station, bundle):
    (first, signer), (second, _) = bundle("1.0"), bundle("2.0")
    station(f"{first}/install.sh --fingerprint {signer}")
    [old] = (station.prefix / "lib/overread/versions").iterdir()
    about = json.loads((old / "bundle.json").read_text())
    del about["formats"]  # as in the first release
    (old / "bundle.json").write_text(json.dumps(about))
    (old / layout.UNITS / GPU_UNIT).unlink()

    assert f"'{old}/bin/overread' vault backup FOLDER" in station(f"{second}/install.sh")
    back = station("overread-setup rollback")
    assert all(part in back for part in ("vault restore", "convert that again", GPU_UNIT))
    assert station("overread-setup rollback").endswith("is in use.\n")


def append(path):
    path.write_bytes(path.read_bytes() + b"\n")


def sign_anew(path):
    append(path)
    manifest = path.parent / "SHA256SUMS"
    manifest.write_text(re.sub(rf"\w+(?=  {path.name})", signed.sha256(path), manifest.read_text()))


def link(path):
    path.symlink_to(path.rename(path.parents[1] / "elsewhere"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "harm", "said"),
    [
        ("wheels/overread-1.0-py3-none-any.whl", append, "changed: 'wheels/overread"),
        ("manual/install.md", append, "changed: 'manual/install.md'"),
        ("install.sh", append, "changed: 'install.sh'"),
        ("sbom.cdx.json", Path.unlink, "missing: 'sbom.cdx.json'"),
        ("SHA256SUMS.sig", Path.unlink, "missing: 'SHA256SUMS.sig'"),
        ("wheels/\x1b[2J.whl", Path.touch, r"not signed: 'wheels/\x1b[2J.whl'"),
        ("requirements.txt", sign_anew, "signature of SHA256SUMS does not hold"),
        ("requirements.txt", link, "not plain files"),
    ],
)
def test_a_bundle_that_is_not_as_signed_installs_nothing(station, bundle, name, harm, said):
    folder, signer = bundle("1.0")
    assert "is sound" in station(f"{folder}/install.sh --fingerprint {signer} --check")
    harm(station.home / folder / name)
    assert said in station(f"{folder}/install.sh --fingerprint {signer}", code=1)
    assert not station.prefix.exists()


def test_it_says_what_it_needs(station, bundle):
    folder, signer = bundle("1.0")
    install = f"{folder}/install.sh --fingerprint {signer}"
    assert "Give --fingerprint" in station(f"{folder}/install.sh", code=2)
    assert re.search(r"needs Python 3\.\d+", station(install, code=2, PYTHON="ls"))
    assert "another --prefix" in station(f"{install} --prefix /proc/overread", code=2)

    (station.prefix / "bin").mkdir(parents=True)
    (station.prefix / "bin/overread").write_text("someone else's")
    assert "did not make it" in station(install, code=2)

    (station.home / "tools/openssl").unlink()
    assert "openssl package" in station(install, code=2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_services_are_valid_and_hardened(station, bundle):
    folder, signer = bundle("1.0")
    station(f"{folder}/install.sh --fingerprint {signer}")
    (units := station.home / "units").mkdir()
    for unit in (station.prefix / "lib/systemd/system").iterdir():
        shutil.copy(unit, units / unit.name.replace("@", "@chest"))
    verified = subprocess.run(["systemd-analyze", "verify", *units.iterdir()], capture_output=True)
    assert (verified.returncode, verified.stderr, len(list(units.iterdir()))) == (0, b"", 9)
    for unit in set(units.glob("*.service")) - {units / GPU_UNIT}:
        subprocess.run(  # exposure is out of 100, and a plain service has 96
            ["systemd-analyze", "security", "--offline=yes", "--threshold=20", unit], check=True
        )

    audit, devices = (
        as_systemd_reads(units / n) for n in ("overread-audit@chest.service", GPU_UNIT)
    )
    # Only `Wants` lets an audit start where there is no driver.
    assert set(re.findall(rf"(\w+): {GPU_UNIT}", audit)) == {"Wants", "After", "References"}
    assert ("User: overread" in audit, "\tUser:" in devices) == (True, False)
    assert "Type: oneshot" in devices
    assert "RemainAfterExit: no" in devices
    assert set(re.findall(r"Command Line: (\S+)", devices)) == {
        "/usr/bin/nvidia-modprobe",
        "/usr/bin/nvidia-smi",
    }


def as_systemd_reads(unit):
    return subprocess.run(
        ["systemd-analyze", "verify", unit],
        env={"SYSTEMD_LOG_LEVEL": "debug", "PATH": os.defpath},
        capture_output=True,
        text=True,
        check=True,
    ).stdout


@pytest.mark.slow
def test_the_gpu_unit_comes_and_goes_with_the_version_that_has_it(tmp_path):
    installation = layout.Installation(tmp_path / "usr")
    for version in ("without", "with"):
        shutil.copytree(PACKAGING / "systemd", installation.folder(version) / layout.UNITS)
        (installation.folder(version) / "bundle.json").touch()
    (installation.folder("without") / layout.UNITS / GPU_UNIT).unlink()
    unit = installation.prefix / layout.UNITS / GPU_UNIT
    for version in ("without", "with", "without", "with"):
        installation.switch_to(version)
        assert unit.exists() == (version == "with")
    actions.uninstall(installation, None)
    assert not unit.exists()


@pytest.mark.slow
def test_an_enabled_unit_follows_the_version_in_use_and_is_never_left_dangling(
    tmp_path, monkeypatch
):
    installation = layout.Installation(tmp_path / "usr")
    for version, names in (
        ("1", ["overread-a.timer", "overread-b.timer"]),
        ("2", ["overread-a.timer"]),
    ):
        (units := installation.folder(version) / layout.UNITS).mkdir(parents=True)
        (installation.folder(version) / "bundle.json").touch()
        for name in names:
            (units / name).write_text(version)
    installation.switch_to("1")
    (units := installation.prefix / layout.UNITS).joinpath("overread-theirs.service").touch()
    monkeypatch.setattr(layout, "ENABLED", tmp_path / "etc")
    (enabled := layout.ENABLED / "timers.target.wants/overread-a.timer").parent.mkdir(parents=True)
    enabled.symlink_to((units / enabled.name).resolve())  # as `systemctl enable` does

    installation.switch_to("2")
    installation.remove("1")
    assert enabled.read_text() == "2"
    with pytest.raises(Refusal) as refused:
        actions.uninstall(installation, None)
    assert refused.value.remedy.endswith("systemctl disable --now overread-a.timer")
    enabled.unlink()
    actions.uninstall(installation, None)
    assert [unit.name for unit in units.iterdir()] == ["overread-theirs.service"]


@pytest.mark.slow
def test_named_models_are_found_in_an_installation(
    station, bundle, folders, tiny, tiny_weights, chest, vault, monkeypatch
):
    carried = [weights.find_model(folders, name, print) for name in ("tiny", str(tiny_weights))]
    folder, signer = bundle("1.0", models=carried)
    station(f"{folder}/install.sh --fingerprint {signer}")

    monkeypatch.setattr("sys.prefix", str(station.prefix / "lib/overread/current"))
    elsewhere = Folders(folders.home, folders.home / "no models")
    assert model_store.fetched(elsewhere) == [f"local/{tiny_weights.name}"]
    assert model_store.find_weights(
        elsewhere, model_store.fetched(elsewhere)[0]
    ).folder.is_relative_to(station.prefix)
    assert audit_as_ordered(elsewhere, vault, settings={"limit": 1}, model="tiny").complete
    assert model_store.list_converted(folders) == {"tiny": tiny}  # the site's own comes first
    with pytest.raises(ModelError, match="holds no weights"):
        weights.find_model(folders, str(folders.home), print)
    with pytest.raises(ModelError, match="no model or folder"):
        weights.find_model(folders, "/nowhere", print)


@pytest.mark.parametrize(
    ("about", "barred"),
    [
        ("License-Expression: GPL-3.0-only", True),
        ("License-Expression: MIT AND AGPL-3.0-or-later", True),
        ("Classifier: License :: OSI Approved :: GNU General Public License v2 (GPLv2)", True),
        ("License-Expression: LGPL-3.0-or-later", False),
        ("License-Expression: MIT OR GPL-2.0-only", False),
        ("License-Expression: BSD-3-Clause AND GPL-3.0-or-later WITH GCC-exception-3.1", False),
    ],
)
def test_no_gpl_package_is_shipped(tmp_path, about, barred):
    found = [wheels.read(wheel(tmp_path, "some", "1", about=about))]
    if barred:
        with pytest.raises(OverreadError, match="under the GPL"):
            licences.folder(found, [])
    else:
        assert (
            about.partition(": ")[2].encode() in licences.folder(found, [])["licences/README.txt"]
        )
