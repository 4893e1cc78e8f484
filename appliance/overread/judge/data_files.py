"""Reads the judge's vocabulary, patterns and rubrics from `data/`."""

import tomllib
from importlib import resources
from typing import Any


def data(name: str) -> dict[str, Any]:
    return tomllib.loads(
        (resources.files(__package__) / "data" / f"{name}.toml").read_text("utf-8")
    )
