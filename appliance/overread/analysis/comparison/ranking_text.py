"""A ranking in words and as JSON, the same on the command line and in the terminal UI."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from overread.analysis import formatting
from overread.analysis.comparison.paired import about_run
from overread.analysis.comparison.ranking import Gap, Ranked, Ranking
from overread.analysis.profile_summary import short_name
from overread.core.errors import join_names
from overread.core.plan import Use
from overread.core.threshold import usable

GAP_COLUMNS = ("Higher", "Lower", "Lead", "95% interval", "Adjusted p", "Real?")
GAP_NOTE = (
    "A lead is in points of the score. It is real if its interval excludes 0 and its p, adjusted "
    "for all pairs, is at most 0.05, whatever any missing replies would have been."
)
_FIGURES = {
    "sensitivity": ("Sens.", Use.FLAGGING, "yes"),
    "specificity": ("Spec.", Use.FLAGGING, "no"),
    "drafts": ("Drafts", Use.DRAFTING, None),
    "questions": ("Answers", Use.QUESTIONS, None),
}


def heading(ranking: Ranking) -> Iterator[tuple[str, str]]:
    cohort = ranking.runs[0].results.run.spec.cohort.name
    yield "Cohort", f"{cohort}: {ranking.images} images of {ranking.patients} patients in every run"


def conclusion(ranking: Ranking) -> str:
    """Say whether the first run is shown to be the best, and if not, which could equal it."""
    best = ranking.runs[0]
    run = best.results.run
    name = f"{run.id} ({model(best)})"
    if rivals := [gap.lower for gap in ranking.gaps if gap.higher == run.id and not gap.real]:
        place = "shares first place" if ranking.runs[1].rank == 1 else "ranks first"
        said = f"{name} {place}, but is not shown to be better than {join_names(rivals)}."
    else:
        said = f"{name} ranks first, and its lead over every other run is real."
    if round(best.score, 9) <= 0.5 and all(each.label in ("yes", "no") for each in ranking.strata):
        said += " No run scores more than always giving the same answer would."
    if best.unchecked:
        said += " Its score is unchecked, and awaits a clinician's grades."
    if best.results.verdict != "pass":
        said += f" Its own verdict is {formatting.result(best.results.verdict)}."
    return said


def basis(ranking: Ranking) -> str:
    """Say what the score is made of."""
    uses = {each.use for each in ranking.strata}
    topics = list(dict.fromkeys(each.topic for each in ranking.strata if each.topic))
    parts = {
        Use.FLAGGING: f"the mean of sensitivity and specificity for {', '.join(topics)}",
        Use.DRAFTING: "the share of drafts with no significant error, in which studies with an "
        "urgent or actionable finding weigh as much as the rest",
        Use.QUESTIONS: "the share of right answers to the question set, in which yes weighs as "
        "much as no",
    }
    made_of = "; and ".join(text for use, text in parts.items() if use in uses)
    return (
        f"The score is {'the average of: ' if len(uses) > 1 else ''}{made_of}. An abstention or a "
        "missing reply counts as wrong."
    )


def model(ranked: Ranked) -> str:
    run_spec = ranked.results.run.spec
    profile = f", as {short_name(run_spec.plan.profile)}" if run_spec.plan.profile else ""
    read = ", at a threshold" if usable(ranked.results.run.stats.thresholds) else ""
    return f"{run_spec.model.name}{profile}{read}"


def columns(ranking: Ranking) -> tuple[str, ...]:
    own = (_FIGURES[name][0] for name in _figures(ranking, ranking.runs[0]))
    return "#", "Run", "Model", "Score", "95% interval", *own


def cells(ranking: Ranking, ranked: Ranked) -> tuple[str, ...]:
    return (
        str(ranked.rank),
        ranked.results.run.id,
        model(ranked),
        f"{ranked.score:.1%}",
        f"{ranked.low * 100:.1f} to {ranked.high:.1%}",
        *(f"{value:.1%}" for value in _figures(ranking, ranked).values()),
    )


def gap_cells(gap: Gap) -> tuple[str, ...]:
    return (
        gap.higher,
        gap.lower,
        f"{gap.value * 100:+z.1f}",
        f"{gap.low * 100:+z.1f} to {gap.high * 100:+z.1f}",
        formatting.p_text(gap.p_adjusted),
        "real" if gap.real else "not shown",
    )


def notes(ranking: Ranking) -> list[str]:
    return [*_of_runs(ranking), *_of_findings(ranking), *ranking.warnings]


def as_json(ranking: Ranking) -> dict[str, Any]:
    cohort = ranking.runs[0].results.run.spec.cohort.name
    return {
        "ranking": [_as_json(ranking, each) for each in ranking.runs],
        "pairs": list(map(asdict, ranking.gaps)),
        "conclusion": conclusion(ranking),
        "ranked_by": basis(ranking),
        "cohort": {"name": cohort, "images": ranking.images, "patients": ranking.patients},
        "warnings": notes(ranking),
    }


def _figures(ranking: Ranking, ranked: Ranked) -> dict[str, float]:
    means = {name: ranking.mean(ranked, use, label) for name, (_, use, label) in _FIGURES.items()}
    return {name: value for name, value in means.items() if value is not None}


def _as_json(ranking: Ranking, ranked: Ranked) -> dict[str, Any]:
    run = ranked.results.run.id
    return {
        **about_run(ranked.results),
        **{key: getattr(ranked, key) for key in ("rank", "score", "low", "high", "missing")},
        **dict.fromkeys(_FIGURES),
        **_figures(ranking, ranked),
        "thresholds": usable(ranked.results.run.stats.thresholds),
        "unchecked": ranked.unchecked,
        "better_than": [gap.lower for gap in ranking.gaps if gap.higher == run and gap.real],
        "parts": [
            {
                "use": stratum.use,
                "findings": sorted({source.finding for source in stratum.sources} - {""}),
                "label": stratum.label,
                "weight": stratum.weight,
                "n": len(stratum.patients),
                "value": share,
            }
            for stratum, share in zip(ranking.strata, ranked.shares, strict=True)
        ],
    }


def _of_runs(ranking: Ranking) -> Iterator[str]:
    cases = sum(len(each.patients) for each in ranking.strata)
    for each in ranking.runs:
        if each.missing:
            yield (
                f"Run {each.results.run.id} has no usable reply to {each.missing:,} of the "
                f"{cases:,} questions. That may be the audit's fault, and it may rank too low."
            )
    for reason in dict.fromkeys(gap.reason for gap in ranking.gaps if gap.reason):
        own = (f"{gap.higher} over {gap.lower}" for gap in ranking.gaps if gap.reason == reason)
        yield f"Not shown: {', '.join(own)}, since {reason}."


def _of_findings(ranking: Ranking) -> Iterator[str]:
    specs = [each.results.run.spec for each in ranking.runs]
    named = {frozenset(each.plan.primary_findings) for each in specs}
    if len(named) > 1:
        yield "The plans name different primary findings, so all that any of them names count."
    wanted = {name for own in named for name in own}
    wanted = wanted or {name for each in specs for name in each.cohort.findings}
    counted = {source.finding for each in ranking.strata for source in each.sources} - {""}
    asked = {use for each in specs for use in each.plan.uses}
    if (left := wanted - counted) and (not asked or Use.FLAGGING in asked):
        yield (
            f"Left out of the score: {join_names(left)}. A finding counts only if every run was "
            "asked about cases with it and cases without it."
        )
    if unranked := asked - {each.use for each in ranking.strata}:
        phrases = join_names(use.phrase for use in unranked)
        yield f"The score says nothing of {phrases}, for which the runs share no figure."
