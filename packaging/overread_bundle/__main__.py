"""These commands run `make bundle`, and the part of `make lock` that pins a bundle's extras."""

import tempfile
from pathlib import Path

import click
import platformdirs

from overread import sandbox
from overread.cli.failure import Explaining
from overread.cli.output import fields, paragraph, print_line, print_notice
from overread.core.errors import OverreadError
from overread.services.folders import Folders
from overread_bundle import PROJECT, collecting, weights, wheels
from overread_bundle.assembling import assemble
from overread_bundle.collecting import BundleSpec
from overread_setup import Refusal, signed

_FAT_LIMIT = 2**32 - 1


@click.group(cls=Explaining)
def cli() -> None:
    sandbox.silence()


@cli.command()
@click.option("--target", type=click.Choice(collecting.TARGETS), required=True)
@click.option("--model", "named", multiple=True, help="A hub name, a folder or a converted model.")
@click.option("--cluster", is_flag=True, help="Add Ray.")
@click.option("--tensorrt", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--key", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default=PROJECT / "dist")
def build(
    target: str,
    named: tuple[str, ...],
    cluster: bool,
    tensorrt: Path | None,
    key: Path | None,
    out: Path,
) -> None:
    """Write a signed offline bundle, for workstations with this machine's Python and processor."""
    if tensorrt and target != "gpu":
        raise click.UsageError("Full TensorRT is for TARGET=gpu.")
    key, fingerprint = _signing_key(key)
    print_notice("This downloads packages and models. Nothing about this machine's sites is sent.")
    models = weights.gather(Folders.from_environment(), named, print_notice)
    spec = BundleSpec(target, cluster, tensorrt)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".wheels") as scratch:
        print_notice(f"Collecting the packages, with the extras {', '.join(spec.extras)}.")
        found = list(map(wheels.read, collecting.collect(spec, Path(scratch))))
        print_notice(f"Hashing and packing {len(found)} wheels and {len(models)} models.")
        path = assemble(spec, found, models, key=key, out=out)
    print_line()
    made = f"{path} ({path.stat().st_size / 1e9:.1f} GB)"
    fields([("Bundle", made), ("SHA-256", signed.sha256(path)), ("Fingerprint", fingerprint)])
    print_line()
    paragraph("Send the SHA-256 and the fingerprint by another route than the drive.")
    if path.stat().st_size > _FAT_LIMIT:
        paragraph("It is too large for a FAT32 drive: use exFAT or ext4.")
    if target == "gpu" and not tensorrt:
        paragraph("It has TensorRT-RTX. To add full TensorRT, give TENSORRT= its wheels' folder.")
    if target == "cpu" and any(wheel.name.startswith("nvidia-") for wheel in found):
        paragraph(
            "It has torch's CUDA build, which works but is gigabytes larger. For the CPU build, "
            "set PIP_EXTRA_INDEX_URL to PyTorch's CPU index."
        )


@cli.command()
def lock() -> None:
    """Pin the packages that a GPU bundle adds."""
    collecting.lock()


def _signing_key(given: Path | None) -> tuple[Path, str]:
    """Return the signing key and its fingerprint, making the key if there is none.

    The default key lies outside the checkout, so that later bundles have the same signer.
    """
    key = given or platformdirs.user_config_path("overread") / "bundle-key.pem"
    try:
        if not key.exists():
            signed.make_key(key)
            print_notice(
                f"Made the signing key {key}. Keep it: upgrades should be signed with it too."
            )
        return key, signed.fingerprint(signed.sign({}, key)[signed.PUBLIC_KEY])
    except Refusal as refusal:
        raise OverreadError(refusal.cause, remedy=refusal.remedy) from None


cli()
