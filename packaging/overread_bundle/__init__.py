"""This package builds the offline bundle, on a connected machine. `make bundle` runs it."""

from pathlib import Path

PACKAGING = Path(__file__).resolve().parents[1]
PROJECT = PACKAGING.parent
