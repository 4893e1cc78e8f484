"""Says whether a period's model is the baseline's, as far as that can be seen."""

from overread.analysis.monitoring.drift.contrasts import Comparison
from overread.analysis.monitoring.drift.records import Shift
from overread.analysis.monitoring.drift.summary import ModelFacts
from overread.analysis.profile_summary import label_of
from overread.core.hashing import digest
from overread.core.model_info import DraftsInfo, LocalModelInfo, ServedModelInfo, precision_of
from overread.core.run import RunSpec

_LONGEST = 100
_SHORT_HASH = 12
_FINGERPRINT = "server's fingerprint"
_KINDS = {"weights": "weights that overread ran", "server": "a server", "drafts": "drafts"}


def facts_of(spec: RunSpec) -> ModelFacts:
    """Return what a run shows of its model. A conversion's name, or a server's port, is no part."""
    model, facts = spec.model, {"profile": label_of(spec.plan.profile)}
    if isinstance(model, DraftsInfo):
        return ModelFacts(kind="drafts")
    if isinstance(model, ServedModelInfo):
        facts["served model"] = model.declared.get("model", model.name)
        if fingerprint := model.declared.get("system_fingerprint"):
            facts[_FINGERPRINT] = fingerprint
        return ModelFacts(kind="server", facts={n: _cut(fact) for n, fact in facts.items()})
    facts |= {"weights": model.artifact[:_SHORT_HASH], "runtime": model.runtime}
    if isinstance(model, LocalModelInfo):
        held = (each.shards for each in (model.source, model.source.adapter) if each)
        facts |= {
            "weights": digest([sorted(each) for each in held])[:_SHORT_HASH],
            "precision": precision_of(model) or "",
            "limit on pixels": f"{model.max_pixels:,}" if model.max_pixels else "none",
            "GPU": model.gpu.name if model.gpu else "none",
        }
    return ModelFacts(kind="weights", facts=facts, build=model.own_identity)


def model_identity(before: ModelFacts, after: ModelFacts) -> Comparison:
    found = Comparison("model")
    if "drafts" in (before.kind, after.kind):
        found.notes.append(
            "Drafts do not show which model wrote them, so a new version of the product cannot be "
            "seen. Ask the vendor."
        )
    if before.kind != after.kind:
        text = (
            f"The baseline's replies came from {_KINDS[before.kind]}, and this period's from "
            f"{_KINDS[after.kind]}. Nothing shows that it is the same model."
        )
        found.certain.append(Shift(subject="model", text=text))
    for name in (each for each in before.facts if each in after.facts):
        found.tested[name] = ()
        if (was := before.facts[name]) != (now := after.facts[name]):
            text = f"The {name} changed from {was} to {now}."
            found.certain.append(Shift(subject=name, text=text))
    if not found.certain and before.build != after.build:
        text = "The model's conversion or the libraries that run it changed, so its replies may."
        found.certain.append(Shift(subject="build", text=text))
    if before.kind == after.kind == "server":
        found.notes.append("The model's name comes from its server, and could not be verified.")
        if _FINGERPRINT not in found.tested:
            found.lacks([f"the {_FINGERPRINT}"], "one of the runs recorded none")
    return found


def _cut(fact: str) -> str:
    """Shorten a server's text, and keep two long ones apart."""
    return fact if len(fact) <= _LONGEST else f"{fact[:80]}... ({digest(fact)[:_SHORT_HASH]})"
