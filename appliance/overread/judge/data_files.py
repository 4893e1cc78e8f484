"""Reads the judge's vocabulary, patterns and rubrics from `data/`."""

import tomllib
from importlib import resources
from typing import Any


def data(name: str) -> dict[str, Any]:
    return tomllib.loads(
        (resources.files(__package__) / "data" / f"{name}.toml").read_text("utf-8")
    )


def rubrics() -> dict[str, Any]:
    """Return what an instruct judge is asked. The task `errors` has its rubric in its own file."""
    found = data("rubrics")
    return found | {"tasks": found["tasks"] | data("errors")["tasks"]}
