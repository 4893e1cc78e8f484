"""Mines a run's pairs before it starts, so that a clinician can review them first."""

from overread.core.errors import OverreadError
from overread.core.pair import Pair
from overread.core.progress import Progress
from overread.services.audit.pair_mining import encoders_for, mine_pairs
from overread.services.audit.plans import read_plan, setup_of
from overread.services.audit.preparing import prepare_audit
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.vault.store import Vault
from overread_models.server.address import is_url


def mine_ahead(folders: Folders, vault: Vault, spec: AuditSpec, progress: Progress) -> list[Pair]:
    """Mine and store a spec's pairs. With no model they are a server's, which is never asked."""
    if spec.model.model and not is_url(spec.model.model):
        prepared = prepare_audit(folders, vault, spec, progress)
        plan, encoders = prepared.plan, prepared.models.encoders
    else:
        vault.require("pairs.mine")
        spec.model.require_only("Mining for a server")
        plan = read_plan(spec.plan, spec.overrides)
        encoders = encoders_for(folders, plan, None)
    if why := encoders.lack:
        raise OverreadError(f"No pairs were mined: {why}.", remedy="Provide it, and try again.")
    setup = setup_of(vault, vault.cohorts.load(spec.cohort or ""), plan, frozenset({"questions"}))
    return mine_pairs(vault, setup, encoders, progress)
