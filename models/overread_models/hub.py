"""Downloads published weights from Hugging Face, and finds them again on disk."""

import json
import re
import shutil
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.files import atomic_folder
from overread.core.provenance import Origin

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ORIGIN = "overread-origin.json"
# No code, and none of the other runtimes' copies that a repository may hold in subfolders.
_WANTED = re.compile(
    r"[^/]+\.(json|jinja|txt|model|md|safetensors)|LICEN[CS]E|NOTICE|non_lora_trainables\.bin"
)
_PICKLES = re.compile(r"(pytorch|adapter)_model[^/]*\.bin")


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name))


def fetched_folder(models: Path, name: str) -> Path:
    if not is_hub_name(name):
        raise ModelError(
            f"{name!r} is not a hub name.",
            remedy="Give OWNER/MODEL, such as HuggingFaceTB/SmolVLM-256M-Instruct.",
        )
    return models / "_fetched" / name


def fetched_names(models: Path) -> list[str]:
    found = (models / "_fetched").glob("*/[!.]*")
    return [f"{path.parent.name}/{path.name}" for path in found if path.is_dir()]


def fetch(name: str, folder: Path) -> None:
    """Download one revision of a model, whole or not at all."""
    import huggingface_hub

    try:
        listing = huggingface_hub.model_info(name)
        files = [entry.rfilename for entry in listing.siblings or ()]
        wanted = [file for file in files if _WANTED.fullmatch(file)]
        if not any(file.endswith(".safetensors") for file in wanted):
            wanted += filter(_PICKLES.fullmatch, files)
        with atomic_folder(folder) as draft:
            for file in wanted:  # one by one, since not every mirror can list a revision's tree
                huggingface_hub.hf_hub_download(name, file, revision=listing.sha, local_dir=draft)
            shutil.rmtree(draft / ".cache", ignore_errors=True)
            (draft / _ORIGIN).write_text(json.dumps({"name": name, "revision": listing.sha}))
    except Exception as error:  # the hub client passes on its HTTP library's own errors
        raise ModelError(
            f"Could not download {name} ({type(error).__name__}).",
            remedy="Check the name, the connection and the free disk space. "
            "A gated model needs HF_TOKEN set, and its terms accepted on the hub.",
        ) from error


def has_weights(models: Path, source: str) -> bool:
    fetched = is_hub_name(source) and fetched_folder(models, source).is_dir()
    return fetched or Path(source).is_dir()


def find_weights(models: Path, source: str) -> Path:
    """Return the folder that `source` names, as a path or as the hub name of a fetched model."""
    if has_weights(models, source):
        return Path(source) if Path(source).is_dir() else fetched_folder(models, source)
    raise ModelError(
        f"{source} is neither a folder nor a fetched model.",
        remedy="Give a weights folder, or run `overread fetch OWNER/MODEL` on a connected machine.",
    )


def origin(weights: Path) -> Origin:
    """Return where weights came from, and the licence that their model card declares."""
    record, card = weights / _ORIGIN, weights / "README.md"
    known = json.loads(record.read_bytes()) if record.is_file() else {}
    text = card.read_text("utf-8", "replace") if card.is_file() else ""
    licences = dict(re.findall(r"^(license|license_name): *[\"']?([^\"'\r\n]+)", text, re.M))
    return Origin(
        name=known.get("name", weights.resolve().name),
        revision=known.get("revision"),
        licence=licences.get("license_name", licences.get("license")),
    )
