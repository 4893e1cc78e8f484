"""Earlier runs of one model on the same images, and how their plans changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from overread.analysis.profile_summary import differing_settings, label_of
from overread.core.attacks import ATTACKS, label_of_attacks
from overread.core.hashing import canonical
from overread.core.model_info import DraftsInfo, LocalModelInfo, ModelInfo, ServedModelInfo
from overread.core.plan import Plan
from overread.core.run import Run, RunSpec
from overread.core.threshold import Target, rule_for

OF_LABELS = "labels: "
"""How the line about a change of labels begins, among the changes from one attempt to the next."""

_SHOWN_OTHERWISE = ("criteria", "limits", "adopted", "amendment", "profile", "attacks", "select")
"""The settings whose changes have lines of their own. The criteria show `limits` and `adopted`."""


def first_attempt(run: Run, earlier: Sequence[Run]) -> Run:
    """Return the run whose plan was the last to be fixed before this model's answers were known.

    Weights that were converted differently may answer differently, so they count as a first
    attempt. A server at another address, another profile or an edited sheet of drafts does not.
    """

    def build(model: ModelInfo) -> tuple[str, str]:
        return model.runtime, model.artifact if isinstance(model, LocalModelInfo) else ""

    return next(each for each in (*earlier, run) if build(each.spec.model) == build(run.spec.model))


def same_model(first: ModelInfo, second: ModelInfo) -> bool:
    """Say whether these are one model, wherever it ran, however converted or deployed."""
    return (
        _weights(first) == _weights(second)
        or _shares_name(first, second)
        or _shares_name(second, first)
    )


def known_before_the_limits(run: Run, earlier: Sequence[Run]) -> str | None:
    """Return a run whose replies were known when this run's limits were set, if there is one.

    A new audit reuses stored replies, so it can amend a plan just as rescoring can.
    """
    if run.spec.amended_after or not run.spec.plan.criteria:
        return run.spec.amended_after
    asked = [each for each in earlier if each.stats.total and each.number < run.number]
    for probe in dict.fromkeys(name for each in asked for name in each.spec.probes):
        first = next(each for each in asked if probe in each.spec.probes)
        if _limits_on(probe, first) != _limits_on(probe, run):
            return first.id
    for each in asked:  # a use that did not pass can be dropped with no change of limit
        if set(each.spec.plan.uses) - set(run.spec.plan.uses):
            return each.id
    first = next((each for each in asked if may_share_cases(each, run)), run)
    is_same = first.spec.plan.select == run.spec.plan.select and same_thresholds(first, run)
    return None if is_same else first.id


def same_thresholds(first: Run, second: Run) -> bool:
    """Say whether two plans set the same thresholds. Another seed picks on other patients."""
    was, now = first.spec.plan, second.spec.plan
    for finding in second.spec.cohort.findings.keys() & first.spec.cohort.findings.keys():
        rule = rule_for(now.threshold, finding)
        if rule != rule_for(was.threshold, finding):
            return False
        if isinstance(rule, Target) and (was.seed, was.limit) != (now.seed, now.limit):
            return False
    return True


def may_share_cases(first: Run, second: Run) -> bool:
    """Say whether a case could meet both runs' selections.

    Whoever has seen one run's replies can select the cases that pass. A run on other cases, such as
    a later period's, is fixed in advance all the same.
    """
    ours, theirs = first.spec.plan.select, second.spec.plan.select
    return not (ours and theirs and ours.is_apart_from(theirs))


def _limits_on(probe: str, run: Run) -> set[str]:
    own = (each for each in run.spec.plan.criteria if each.probe == probe)
    return {canonical(replace(each, example=False)) for each in own}


def changes_between(before: RunSpec, after: RunSpec) -> list[str]:
    """Return a line for each change of plan, and one if reviewers' corrections differ."""
    changes = amendments(before.plan, after.plan)
    if before.edition != after.edition and before.probes.keys() & ATTACKS.values():
        changes.append(f"the shipped wordings: edition {before.edition} -> {after.edition}")
    if before.weights and after.weights and dict(before.weights) != dict(after.weights):
        changes.append("the weights of errors in a draft")
    if (now := after.cohort.corrected_labels) != before.cohort.corrected_labels:
        how = "corrected by a reviewer, for reasons that the vault keeps"
        changes.append(OF_LABELS + (how if now else "without a reviewer's earlier corrections"))
    return changes


def amendments(before: Plan, after: Plan) -> list[str]:
    """Return a line for each setting or limit that differs between two plans."""
    was, now = dict(_settings(before)), dict(_settings(after))
    return [
        *_of_deployment_and_cases(before, after),
        *(
            f"{name}: {was.get(name, 'not set')} -> {now.get(name, 'not set')}"
            for name in {**was, **now}
            if was.get(name) != now.get(name)
        ),
    ]


def _of_deployment_and_cases(before: Plan, after: Plan) -> Iterator[str]:
    """Yield a line each for the profile, the site's wordings and the selection, with no prompt."""
    if (was := before.profile) != (now := after.profile):
        how = f", with another {', '.join(differing_settings(was, now))}" if was and now else ""
        yield f"profile: {label_of(was)} -> {label_of(now)}{how}"
    if before.attacks != after.attacks:
        yield f"attacks: {label_of_attacks(before.attacks)} -> {label_of_attacks(after.attacks)}"
    if before.select != after.select:
        yield f"select: {before.select or 'every case'} -> {after.select or 'every case'}"


def _weights(model: ModelInfo) -> object:
    """Return what identifies a model's weights both before and after conversion."""
    if not isinstance(model, LocalModelInfo):
        return model.artifact
    return model.source.shards, model.source.adapter and model.source.adapter.shards


def _shares_name(model: ModelInfo, other: ModelInfo) -> bool:
    """Say whether a server's id, or the name of a sheet of drafts, is the other's too."""
    if not isinstance(model, ServedModelInfo | DraftsInfo):
        return False
    if isinstance(model, ServedModelInfo) and isinstance(other, ServedModelInfo):
        return not model.ids.isdisjoint(other.ids)
    if model.runtime == other.runtime:
        return model.name == other.name
    # A server's id is often the hub name of its weights.
    return (
        isinstance(other, LocalModelInfo) and "/" in model.name and model.name == other.source.name
    )


def _settings(plan: Plan) -> Iterator[tuple[str, str]]:
    for name, value in asdict(plan).items():
        if name not in _SHOWN_OTHERWISE:
            if isinstance(value, dict):
                settings = {f"{name}.{k}": v for k, v in value.items()}
            else:
                settings = {name: value}
            for key, each in settings.items():
                if each not in (None, "", ()):
                    yield key, json.dumps(each, ensure_ascii=False)
    limits: dict[str, list[str]] = defaultdict(list)
    for criterion in plan.criteria:
        side, limit = "max" if criterion.min is None else "min", criterion.limit
        within = f" ({', '.join(criterion.by.values())})" if criterion.by else ""
        stated = f"{limit} (example)" if criterion.example else f"{limit}"
        limits[f"{side} of {criterion.metric}{within}"].append(stated)
    yield from ((name, " and ".join(sorted(each))) for name, each in limits.items())
