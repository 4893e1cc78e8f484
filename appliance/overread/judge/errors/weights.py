"""How much each error matters. Weights are applied to a ruling, and are no part of it."""

from collections.abc import Mapping
from functools import cache
from typing import Literal

from overread.core.draft_errors import DraftError, ErrorKind, Weight, WeightTable
from overread.core.records import Record
from overread.core.run import RunSpec
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, Phrase, SiteVocabulary
from overread.judge.data_files import data
from overread.judge.errors import priors
from overread.judge.errors.names import name_of
from overread.judge.errors.words import family_of


class WeightsFile(Record):
    """The content of a `weights.toml`.

    Attributes:
        other: The weight of a finding that is not listed.
        comparison: The weight of a comparison that is about no one finding.
    """

    format: Literal[1]
    written_by: Phrase
    other: Weight | None = None
    comparison: Weight | None = None
    findings: Mapping[Weight, tuple[Phrase, ...]] = {}


class ErrorWeights(WeightTable):
    def of(self, error: DraftError) -> Weight:
        """Return the weight of an error's finding, or of a comparison about none."""
        if not error.finding and error.kind in priors.ERROR_KINDS:
            return self.comparison
        names = [error.finding]
        if error.kind is ErrorKind.WRONG_SEVERITY:  # as when an old fracture is called acute
            names.append(family_of(error.finding))
        return min(map(self.of_finding, names), key=list(Weight).index)

    def of_finding(self, name: str) -> Weight:
        """Return the weight of a finding, or else of another name for that finding."""
        return self.findings.get(name) or self.findings.get(family_of(name)) or self.other

    def overridden_by(self, file: WeightsFile, vocabulary: SiteVocabulary) -> "ErrorWeights":
        """Apply a site's file, or raise `ValueError` for an entry that would have no effect."""
        return ErrorWeights(
            site=file.written_by,
            other=file.other or self.other,
            comparison=file.comparison or self.comparison,
            findings={**self.findings, **_by_name(file, vocabulary)},
        )


@cache
def model_written_weights() -> ErrorWeights:
    file = WeightsFile.model_validate(data("weights"))
    assert file.other
    assert file.comparison
    findings = _by_name(file, NO_VOCABULARY)
    return ErrorWeights(other=file.other, comparison=file.comparison, findings=findings)


def weights_of(run_spec: RunSpec) -> ErrorWeights:
    """Return the weights that a run was locked with, whatever the site's file says now."""
    locked = run_spec.weights
    return ErrorWeights(**dict(locked)) if locked else model_written_weights()


def _by_name(file: WeightsFile, vocabulary: SiteVocabulary) -> dict[str, Weight]:
    """Return each listed finding's weight, under the name that its errors have."""
    found: dict[str, Weight] = {}
    for weight, listed in file.findings.items():
        for words in listed:
            name = name_of(words, vocabulary)
            if found.setdefault(name, weight) is not weight:
                raise ValueError(f'"{words}" is {name}, which is given two weights')
    return found
