"""Small exports for tests: films and slices with pictures of their own, and writing on them."""

import io
import os
import shutil
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from overread.ingest.synthetic import draw_chest, radiograph
from overread.services.cohorts.ingest import ingest


def shades(seed):
    """A smooth picture that no other seed gives."""
    corners = np.random.default_rng(zlib.crc32(str(seed).encode())).random((3, 3), np.float32)
    return np.asarray(Image.fromarray(corners).resize((24, 24), Image.Resampling.BILINEAR), float)


def film(path, density=None, **attributes):
    """A CR of a study of its own. An attribute that is None is removed."""
    dataset = radiograph(shades(path) if density is None else density)
    for keyword, value in {"PatientID": path.name, **attributes}.items():
        delattr(dataset, keyword) if value is None else setattr(dataset, keyword, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def picture(path, seed=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(shades(seed or path) * 255)).save(path)
    return path


def lettered(text, side=512, size=14, at=(12, 12), ink=255):
    """The densities of a drawn chest with writing on it."""
    image = Image.fromarray(np.uint8(draw_chest((), side, np.random.default_rng(0)) * 255))
    ImageDraw.Draw(image).text(at, text, fill=ink, font=ImageFont.load_default(size))
    return np.asarray(image) / 255


def encoded(dataset):
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def dcmtk(tool):
    """pynetdicom installs scripts of the same names."""
    for folder in os.get_exec_path():
        if shutil.which("dcmdump", path=folder):
            return shutil.which(tool, path=folder)
    assert not os.environ.get("CI"), "DCMTK is not installed"
    pytest.skip("DCMTK is not installed")


def reasons(summary):
    return {entry.file: entry.reason for entry in summary.excluded}


class Site:
    """Ingests `export` into one cohort. A sheet or questions may be given as text."""

    def __init__(self, folders, vault, scratch):
        self.folders, self.vault, self.scratch = folders, vault, scratch
        self.export = scratch / "export"

    def __call__(self, labels=None, *, questions=None, paths=None, cohort="chest", **options):
        return ingest(
            self.folders,
            self.vault,
            cohort,
            [self.export] if paths is None else paths,
            labels=self._filed(labels, "labels.csv"),
            questions=self._filed(questions, "questions.csv"),
            **options,
        )

    @property
    def cohort(self):
        return self.vault.cohorts.load("chest")

    def _filed(self, content, name):
        if isinstance(content, str):
            (self.scratch / name).write_text(content)
            return self.scratch / name
        return content
