"""Mines confusing pairs from a site's own studies."""

from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, product

from overread.battery.pairs import mining
from overread.battery.probe import Setup
from overread.battery.probes.pairs import PROBE, most_pairs, published
from overread.battery.probes.swap import unmatched_swaps
from overread.core.cohort import ImageRef
from overread.core.hashing import digest
from overread.core.messages import CandidateHandle, Embed, EncoderHandle, Request, Turn
from overread.core.pair import Pair
from overread.core.plan import Plan
from overread.core.progress import Progress, tracked, unwatched
from overread.services.folders import Folders
from overread.services.models.encoders import image_encoder
from overread.vault.store import Vault

_STORED_TOGETHER = 4


@dataclass(frozen=True, slots=True)
class Encoders:
    """The encoders for mining. A pair's images look alike to `medical`, and unlike to `general`."""

    medical: EncoderHandle | None = None
    general: EncoderHandle | None = None

    @property
    def lack(self) -> str | None:
        if self.medical and self.general:
            return None
        return "mining needs DINOv2, which `overread fetch` downloads"

    @property
    def is_neutral(self) -> bool:
        """Whether the general encoder stands in for the medical one, and so mines alone."""
        if not (self.medical and self.general):
            return False
        return self.medical.info.identity == self.general.info.identity


def encoders_for(folders: Folders, plan: Plan, candidate: CandidateHandle | None) -> Encoders:
    """Return the encoders for a model. One with no vision tower to hand gets the neutral one."""
    if not plan.includes(PROBE.id):
        return Encoders()
    named = image_encoder(folders, plan.pairs.encoder) if plan.pairs.encoder else None
    general = image_encoder(folders)
    own = candidate if candidate and "embeddings" in candidate.abilities else None
    return Encoders(named or own or general, general)


def wants_mining(setup: Setup) -> bool:
    """Say whether the run needs mined pairs. A question set with its own pairs needs none."""
    planned = setup.plan.includes(PROBE.id) and "questions" in setup.abilities
    return planned and not published(setup.cohort) and bool(mining.contrasts(setup.cohort.closed))


def candidates(setup: Setup) -> set[str]:
    """Return the digests of the images that could be in a pair."""
    items = setup.cohort.closed
    places = (place for sides in mining.contrasts(items) for side in sides for place in side)
    return {items[place].image.digest for place in places}


def mine_pairs(
    vault: Vault, setup: Setup, encoders: Encoders, progress: Progress = unwatched
) -> list[Pair]:
    """Return a run's pairs, without those that a clinician has rejected. Mining is done once."""
    if not wants_mining(setup):
        return []
    if encoders.medical and encoders.general and not _stored(vault, setup, encoders):
        both = encoders.medical, encoders.general
        medical, general = (_embed_images(vault, e, candidates(setup), progress) for e in both)
        found = _mined(setup, encoders, medical, general)
        name = encoders.medical.info.name
        vault.pairs.add(setup.cohort.name, _mining_key(setup, *both), name, found)
    return _in_use(vault, setup, encoders)


def mined_before(vault: Vault, setup: Setup) -> list[list[Pair]]:
    """Return each set of pairs that has been mined with these questions and settings."""
    keys = dict.fromkeys(_key(setup, both) for both in product(vault.pairs.encoders(), repeat=2))
    return [found for key in keys if (found := vault.pairs.among(setup.cohort, key))]


def _mined(
    setup: Setup, encoders: Encoders, medical: mining.Vectors, general: mining.Vectors
) -> list[Pair]:
    items, plan = setup.cohort.closed, setup.plan
    if encoders.is_neutral:
        return mining.mine_look_alikes(items, general, plan.pairs, most_pairs(plan))
    return mining.mine(items, medical, general, plan.pairs, most_pairs(plan))


def expected(vault: Vault, setup: Setup, encoders: Encoders) -> list[Pair]:
    """Return the pairs that mining would give. Others stand in for any yet to be found."""
    if not wants_mining(setup):
        return []
    pairs = _in_use(vault, setup, encoders)
    if encoders.lack or _stored(vault, setup, encoders):
        return pairs
    return [*pairs, *unmatched_swaps(setup)[: 2 * most_pairs(setup.plan)]]


def _in_use(vault: Vault, setup: Setup, encoders: Encoders) -> list[Pair]:
    union = setup.plan.pairs.union
    pairs = vault.pairs.among(setup.cohort) if union else _stored(vault, setup, encoders)
    kept = [pair for pair in pairs if pair.review != "rejected"]
    return [] if all(pair.easy for pair in kept) else kept


def _stored(vault: Vault, setup: Setup, encoders: Encoders) -> list[Pair]:
    if not (encoders.medical and encoders.general):
        return []
    return vault.pairs.among(setup.cohort, _mining_key(setup, encoders.medical, encoders.general))


def _mining_key(setup: Setup, *encoders: EncoderHandle) -> str:
    return _key(setup, [encoder.info.identity for encoder in encoders])


def _key(setup: Setup, identities: Iterable[str]) -> str:
    """Return a hash of all that decides which pairs are found. A neutral encoder is in it once."""
    cosines = setup.plan.pairs
    settings = [cosines.medical, cosines.general, most_pairs(setup.plan), mining.VERSION]
    return digest(
        [settings, list(dict.fromkeys(identities)), [item.id for item in setup.cohort.closed]]
    )


def unembedded(vault: Vault, encoder: EncoderHandle, images: Iterable[str]) -> list[str]:
    identity = encoder.info.identity
    return sorted(image for image in images if vault.pairs.embedding(identity, image) is None)


def _embed_images(
    vault: Vault, encoder: EncoderHandle, images: Collection[str], progress: Progress
) -> mining.Vectors:
    """Return the images' embeddings, computing any not stored. One that fails is left out."""
    identity = encoder.info.identity
    if lacking := unembedded(vault, encoder, images):
        stage = f"Encoding images with {encoder.info.name}"
        with closing(encoder.load()) as model:
            refs = map(ImageRef, tracked(lacking, stage, progress))
            while some := list(islice(refs, _STORED_TOGETHER)):
                shown = {ref: vault.cohorts.image(ref) for ref in some}
                replies = model.answer(
                    [Request((Turn("user", ref),), Embed()) for ref in some], shown
                )
                both = zip(some, replies, strict=True)
                vectors = {ref.digest: reply.scores for ref, reply in both if not reply.failed}
                vault.pairs.add_embeddings(identity, vectors)
    found = ((image, vault.pairs.embedding(identity, image)) for image in images)
    return {image: vector for image, vector in found if vector is not None}
