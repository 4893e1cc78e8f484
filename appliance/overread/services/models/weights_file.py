"""Reads the `weights.toml` in which a site's radiologists say how much each finding matters."""

from overread.judge.errors.weights import ErrorWeights, WeightsFile, model_written_weights
from overread.services.folders import Folders
from overread.services.models.site_file import read_site_file
from overread.services.models.vocabulary_file import site_vocabulary

_FORM = (
    "It starts with `format = 1` and `written_by`. Its table [findings] may have the lists "
    "urgent, actionable, minor and benign, of findings that the judge or vocabulary.toml knows."
)


def error_weights(folders: Folders) -> ErrorWeights:
    """Return our model-written weights, overridden by the site's file if it has one."""
    ours, vocabulary = model_written_weights(), site_vocabulary(folders)
    theirs = read_site_file(
        folders.home / "weights.toml",
        lambda content: ours.overridden_by(WeightsFile.model_validate(content), vocabulary),
        _FORM,
    )
    return theirs or ours
