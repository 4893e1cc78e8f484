"""Describes a model, a judge and a plan for a report, without the site's paths or addresses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from overread.analysis.cautions.cohort_cautions import cohort_cautions
from overread.analysis.results import Results
from overread.core.model_info import BaseInfo, LocalModelInfo, ModelInfo, ServerInfo
from overread.core.plan import Plan
from overread.core.records import Record

# A model's info also holds how it was chosen: folders, a server's address, an API key's file.
_PUBLIC = (
    *("name", "family", "runtime", "precision", "max_pixels", "identity", "artifact", "versions"),
    *("gpu", "source", "parity", "abilities", "on_this_machine", "token_probabilities", "models"),
    *("declared", "vocabulary", "sampling", "sampling_refused", "quantisation"),
)
_QUOTED_PATH = re.compile(r'"(?:~|\.{0,2})/(?:[^"]*/)?([^"/]+)/?"')
_PATH = re.compile(r"""(?<![^\s"'(=])(?:~|\.{0,2})/(?:[^\s"'/]+/)*([^\s"'/]+)/?""")
_ADDRESS = re.compile(r"\b[a-z+]+://[^\s\"']*[^\s\"'.,;]")

_RESTRICTED = re.compile(r"research|non-?commercial|\bnc\b|msrla|\bruo\b|investigational", re.I)
_RESEARCH_MODELS = re.compile(r"llava.?(med|rad)|maira|chexagent|chexone|nv.?reason.?cxr", re.I)
"""Models whose publishers restrict their use, though the card's licence field may not say so."""


def without_places(text: str) -> str:
    """Return the text with each path cut to its last part, and each URL replaced by "a server"."""
    text = _QUOTED_PATH.sub(r'"\1"', _ADDRESS.sub("a server", text))
    return _PATH.sub(r"\1", text)


def short_name(name: str) -> str:
    """Return a model's name without a path. A server often names a model by its folder."""
    is_path = re.match(r"(~|\.{0,2})/|[A-Za-z]:\\", name)
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1] if is_path else without_places(name)


def public_model(info: BaseInfo) -> dict[str, Any]:
    description = info.as_json()
    shown = {key: _shorten_names(description[key]) for key in _PUBLIC if key in description}
    return {**shown, "name": short_name(info.name)}


def public_plan(plan: Plan) -> Plan:
    return replace(plan, pairs=replace(plan.pairs, encoder=short_name(plan.pairs.encoder)))


def public_cautions(results: Results) -> Iterator[str]:
    """Yield the run's cautions without the causes of errors, which could hold any text."""
    causes, run_spec = results.run.stats.causes, results.run.spec
    both = (run_spec.model, run_spec.judge)
    servers = [about.server for about in both if isinstance(about, ServerInfo)]
    public = {e.text: e.public.text for e in cohort_cautions(run_spec, results.definitions)}
    for caution in (public.get(text, text) for text in results.cautions):
        if not any(caution.endswith(cause) and "requests failed" in caution for cause in causes):
            for server in sorted(servers, key=len, reverse=True):
                caution = caution.replace(server, "a server")
            yield without_places(caution)
    if failed := sum(causes.values()):
        yield f"{failed} requests failed, and are left out of the figures."


class Licence(Record):
    """A model's licence. `restrictions` has a sentence for each sign that it is for research."""

    card: str | None
    declared: str | None
    research_only: bool
    restrictions: list[str]


def licence(model: ModelInfo, plan: Plan) -> Licence:
    source = model.source if isinstance(model, LocalModelInfo) else None
    adapter = source.adapter if source else None
    stated = {
        "The licence in the model's card": source.licence if source else None,
        "The licence in its adapter's card": adapter.licence if adapter else None,
        "The licence, as the site states it,": plan.declared.get("licence"),
        "Its regulatory status, as the site states it,": plan.declared.get("regulatory_status"),
    }
    restrictions = [
        f'{where} is "{wording}"'
        for where, wording in stated.items()
        if _RESTRICTED.search(wording or "")
    ]
    names = " ".join(each.name for each in (model, source, adapter) if each)
    if known := _RESEARCH_MODELS.search(names):
        restrictions.append(f"{known[0]} is reported to be published for research only")
    return Licence(
        card=source.licence if source else None,
        declared=plan.declared.get("licence"),
        research_only=bool(restrictions),
        restrictions=restrictions,
    )


def _shorten_names(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {short_name(key): _shorten_names(inner) for key, inner in value.items()}
    return short_name(value) if isinstance(value, str) else value
