"""How far a site's clinicians agree with the judge."""

from collections.abc import Mapping
from typing import Any

from overread.core.run import Run
from overread.vault.store import Vault


def agreement_of(vault: Vault, run: Run) -> Mapping[str, Mapping[str, Any]]:
    """For each of the judge's tasks that the site has reviewed, its agreement, as JSON.

    `checked` says whether that is good enough for a criterion to pass on, and `summary` says why in
    a sentence.
    """
    return {}
