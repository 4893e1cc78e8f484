"""This module gives each case of a cohort of whole studies its further films and its prior.

Both follow from what the cohort holds now, so the order in which it came does not matter.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from overread.core.instance import Instance, QuarantineReason
from overread.core.study import Film, Prior
from overread.ingest.picking import Rule
from overread.ingest.priors import find_priors
from overread.vault.store import Vault


def relink(vault: Vault, cohort: str, action: str = "image.link") -> None:
    """Revise the cases whose films or prior have changed. `action` is what the log calls that."""
    cohorts = vault.cohorts
    with cohorts.transaction():
        stored = cohorts.rule(cohort)
        if not stored or not stored.whole_studies:
            return
        instances, labels = cohorts.instances(cohort), vault.questions.labels(cohort)
        studies: dict[str, list[Instance]] = defaultdict(list)
        for each in instances:
            studies[each.identity.study].append(each)
        rule = Rule(**dict(stored))
        films = {main.id: kept for study in studies.values() for main, kept in _films(rule, study)}
        kept = {film.id for found in films.values() for film in found}
        priors = find_priors(each for each in instances if each.id in films)

        for each in instances:
            shown = tuple(_beside(each, film) for film in films.get(each.id, ()) if not film.hold)
            prior = None
            # An older study does not stand in for a prior that waits for review.
            if (earlier := priors.get(each.id)) and not earlier.hold:
                case = earlier.case
                prior = Prior(_film(earlier), case.date, case.volume, labels.get(earlier.id, ()))
            linked = replace(each, kept=each.id in kept)
            if (shown, prior) != (each.case.films, each.case.prior):
                linked = linked.revised(films=shown, prior=prior)
            said = (film.case.indication for film in films.get(each.id, ()))
            if not each.case.indication and (indication := min(filter(None, said), default="")):
                linked = linked.revised(indication=indication)
            if linked != each:
                cohorts.revise(cohort, each, linked, action)


def _films(rule: Rule, study: Sequence[Instance]) -> Iterator[tuple[Instance, list[Instance]]]:
    """Yield a study's main image with its further films, unless it has none or it is discarded."""
    usable = {each.id: each for each in study if not rule.reason_against(each.place)}
    places = {name: each.place for name, each in usable.items()}
    uids = {name: each.identity.uid for name, each in usable.items()}
    for main in study:
        if main.picked and main.hold is not QuarantineReason.DISCARDED:
            yield main, [usable[name] for name in rule.further_films(main.id, places, uids)]


def _film(instance: Instance) -> Film:
    return Film(instance.case.image.digest, instance.case.view)


def _beside(main: Instance, further: Instance) -> Film:
    """Return a further film. A knee's lateral is not the lateral of the same study's chest."""
    is_apart = main.examination.is_of_another_part(further.examination)
    return replace(_film(further), view="") if is_apart else _film(further)
