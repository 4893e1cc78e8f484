"""This module makes the CycloneDX 1.6 bill of materials: packages, their libraries, and weights."""

import uuid
from collections.abc import Mapping, Sequence
from typing import TypedDict
from urllib.parse import quote

from packaging.utils import canonicalize_name

from overread_bundle.weights import BundledModel
from overread_bundle.wheels import Wheel

_MODEL = "machine-learning-model"


Component = TypedDict(
    "Component",
    {
        "type": str,
        "bom-ref": str,
        "name": str,
        "version": str,
        "purl": str,
        "description": str,
        "hashes": list[dict[str, str]],
        "licenses": Sequence[Mapping[str, str | Mapping[str, str]]],
        "properties": list[dict[str, str]],
        "components": list["Component"],
    },
    total=False,
)


class Metadata(TypedDict):
    timestamp: str
    component: Component


class Dependency(TypedDict):
    ref: str
    dependsOn: list[str]


class Bill(TypedDict):
    bomFormat: str
    specVersion: str
    serialNumber: str
    version: int
    metadata: Metadata
    components: list[Component]
    dependencies: list[Dependency]


def build(
    wheels: Sequence[Wheel], models: Sequence[BundledModel], hashes: Mapping[str, str], *, time: str
) -> Bill:
    """Return the bill of materials. `hashes` are those of the models' files."""
    [own] = (wheel for wheel in wheels if wheel.name == "overread")
    needs = {wheel.name: _needs(wheel, {each.name for each in wheels}) for wheel in wheels}
    needs[own.name] += [f"model:{model.name}" for model in models]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {"timestamp": time, "component": {**_package(own), "type": "application"}},
        "components": [
            *(_package(wheel) for wheel in wheels if wheel is not own),
            *(_model(model, hashes) for model in models),
        ],
        "dependencies": [{"ref": name, "dependsOn": needed} for name, needed in needs.items()],
    }


def _package(wheel: Wheel) -> Component:
    named = [{"license": {"name": name}} for name in wheel.licences]
    return {
        "type": "library",
        "bom-ref": wheel.name,
        "name": wheel.name,
        "version": wheel.version,
        "purl": f"pkg:pypi/{wheel.name}@{quote(wheel.version)}",
        "hashes": _hashes(wheel.sha256),
        "licenses": [{"expression": wheel.expression}] if wheel.expression else named,
        "properties": [{"name": "overread:file", "value": f"wheels/{wheel.path.name}"}],
        "components": [*_parts("library", wheel.libraries), *_parts(_MODEL, wheel.weights)],
    }


def _model(model: BundledModel, hashes: Mapping[str, str]) -> Component:
    source, licence = model.source, model.source.licence
    from_the_hub: Component = {}
    if revision := source.revision:
        from_the_hub = {"version": revision, "purl": f"pkg:huggingface/{source.name}@{revision}"}
    return {
        "type": _MODEL,
        "bom-ref": f"model:{model.name}",
        "name": model.name,
        **from_the_hub,
        "description": model.form,
        "licenses": [{"license": {"name": licence}}] if licence else [],
        "components": _parts("file", {file: hashes[file] for file in model.files}),
    }


def _needs(wheel: Wheel, present: set[str]) -> list[str]:
    """Return the packages in the bundle that a wheel requires, under any extra."""
    named = {str(canonicalize_name(requirement.name)) for requirement in wheel.requires}
    return sorted(named & present - {wheel.name})


def _parts(kind: str, hashes: Mapping[str, str]) -> list[Component]:
    return [{"type": kind, "name": name, "hashes": _hashes(each)} for name, each in hashes.items()]


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]
