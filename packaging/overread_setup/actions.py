"""This module installs, rolls back and removes versions. Each action leaves a signed record."""

import os
import shutil
from pathlib import Path

from overread_setup import Refusal, going_back, qualifying, records, signed
from overread_setup.bundle import Bundle
from overread_setup.layout import CURRENT, PREVIOUS, Installation
from overread_setup.unpacking import unpack


def verify_bundle(installation: Installation, folder: Path, fingerprint: str | None) -> Bundle:
    known = installation.trusted
    if not (trusted := signed.parse_fingerprint(fingerprint) if fingerprint else known):
        raise Refusal(
            "Anyone can sign a bundle, so the installer must know whom to trust.",
            remedy="Give --fingerprint, as the bundle's builder has sent it by another route.",
        )
    print(f"Checking every file against the key {trusted}")
    bundle = Bundle.verified(folder, trusted=trusted)
    bundle.require_this_machine()
    print(f"Bundle {bundle.name} is sound, and suits this machine.")
    return bundle


def install(installation: Installation, bundle: Bundle, record_key: Path | None) -> None:
    """Install and test a bundle. The version in use changes only once the new one has passed."""
    installation.require_no_foreign_files()
    with installation.lock():
        key = records.signing_key(installation, record_key)
        before = installation.pointed_at(CURRENT)
        if fresh := bundle.name not in installation.versions():
            print(f"Installing into {installation.folder(bundle.name)}, which takes a few minutes.")
            unpack(bundle, installation)
        print("Running `overread doctor` and `overread selftest`.")
        checks = qualifying.qualify(installation.folder(bundle.name))
        print(*qualifying.lines(checks), sep="\n")
        if passed := qualifying.passed(checks):
            installation.switch_to(bundle.name)
            installation.trust(bundle.signer)
        elif fresh:
            installation.remove(bundle.name)
        result = "passed" if checks["doctor"]["ok"] else "passed, but doctor found problems"
        print(
            records.write(
                installation,
                key,
                "install",
                result=result if passed else "failed",
                version=bundle.name,
                in_use_before=before,
                in_use=installation.pointed_at(CURRENT),
                bundle_manifest=bundle.hashes[signed.MANIFEST],
                bundle_signer=bundle.signer,
                bundle=bundle.about,
                checks=checks,
            )
        )
    if not passed:
        raise Refusal(
            f"{bundle.name} failed its checks, so the version in use has not changed.",
            remedy="Do not rely on it. Send the record to whoever built the bundle.",
            code=1,
        )
    print(f"\noverread {bundle.name} is in use: it {result}.")
    _print_next_steps(installation, before, bundle.name)


def roll_back(installation: Installation, version: str | None, record_key: Path | None) -> None:
    with installation.lock():
        if not (version := version or installation.pointed_at(PREVIOUS)):
            raise Refusal("There is no previous version.", remedy="Install the earlier bundle.")
        _require_installed(installation, version)
        key = records.signing_key(installation, record_key)
        before = installation.pointed_at(CURRENT)
        installation.switch_to(version)
        print(records.write(installation, key, "rollback", in_use_before=before, in_use=version))
    print(f"overread {version} is in use.")
    for line in going_back.after_rollback(installation, version, before or version):
        print(line)
    _hint_for_services("systemctl daemon-reload, and restart the receiver.")


def remove(installation: Installation, version: str, record_key: Path | None) -> None:
    with installation.lock():
        _require_installed(installation, version)
        if version == installation.pointed_at(CURRENT):
            raise Refusal(
                f"{version} is in use.",
                remedy="Roll back first, or run `overread-setup uninstall`.",
            )
        installation.require_idle(version)
        key = records.signing_key(installation, record_key)
        installation.remove(version)
        print(records.write(installation, key, "remove", version=version))


def uninstall(installation: Installation, record_key: Path | None) -> None:
    if not (versions := installation.versions()):
        raise Refusal(f"Nothing is installed in {installation.prefix}.", remedy="Check --prefix.")
    with installation.lock():
        installation.require_no_unit_enabled()
        for version in versions:
            installation.require_idle(version)
        key = records.signing_key(installation, record_key)
        installation.remove_all()
        print(records.write(installation, key, "uninstall", version=", ".join(versions)))
        (installation.root / records.OWN_KEY).unlink(missing_ok=True)
    print("overread is removed. Its records are kept, and so is every vault and models folder.")
    _hint_for_services("systemctl daemon-reload, and delete /etc/overread with its passphrase.")


def show(installation: Installation) -> None:
    roles = {installation.pointed_at(link): link for link in (PREVIOUS, CURRENT)}
    for version in installation.versions():
        print(f"{version}  {roles.get(version, '')}".strip())


def _require_installed(installation: Installation, version: str) -> None:
    if version not in (versions := installation.versions()):
        raise Refusal(
            f"{version!a} is not installed.", remedy=f"These are: {', '.join(versions) or 'none'}."
        )


def _print_next_steps(installation: Installation, before: str | None, installed: str) -> None:
    commands = installation.prefix / "bin"
    if not (found := shutil.which("overread")) or not (commands / "overread").samefile(found):
        print(f'Put it first on your PATH: export PATH="{commands}:$PATH"')
    if before and before != installed:
        print(*going_back.after_upgrade(installation, before, installed), sep="\n")
        _hint_for_services("systemctl daemon-reload, and restart the receiver.")
    else:
        print(f"Next: overread init. The manual is in {installation.prefix}/share/doc/overread")


def _hint_for_services(steps: str) -> None:
    if os.geteuid() == 0:
        print(f"If you use the services: {steps}")
