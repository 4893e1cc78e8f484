"""What the vault knows about a look that its runs do not say: signatures, and runs left out."""

from collections.abc import Iterator, Sequence

from overread.analysis import formatting
from overread.analysis.monitoring.periods import months_of
from overread.analysis.monitoring.record import Approval, Status
from overread.analysis.overview.words import listed
from overread.analysis.results import Results
from overread.core.clock import now
from overread.core.months import month_after
from overread.core.run import Run
from overread.services.audit.loading import verdict_of
from overread.services.monitoring.periods import monitored_periods, origin, standing
from overread.vault.store import Vault

VIEW = "results.monitor"
"""The action under which a look is logged."""

_MONTHS_OF_GRACE = 2


def signatures_of(vault: Vault, baseline: Run) -> list[Approval]:
    """Return the signatures on the baseline's own reports, and those that were added to them."""
    reports = vault.monitoring.signatures(baseline.id)
    signed = [statement for kind, statement in reports if kind != "monitoring"]
    signed += (
        {**entry, "signer": entry["user"]}
        for entry in vault.monitoring.logged("report.countersign", baseline.id)
        if entry.get("kind") != "monitoring"
    )
    found = (
        Approval(**{name: each[name] for name in Approval.model_fields if each.get(name)})
        for each in signed
        if each.get("meaning")
    )
    return sorted(found, key=lambda each: each.time)


def history_cautions(vault: Vault, baseline: Run, periods: Sequence[Results]) -> Iterator[str]:
    countersigned = vault.monitoring.logged("report.countersign", baseline.id)
    if signers := listed(entry["user"] for entry in countersigned if "meaning" not in entry):
        yield (
            f"The baseline's report was also signed by {signers}, under a version that did not log "
            "with what meaning. `overread verify` shows it."
        )
    decided = [each for each in signatures_of(vault, baseline) if each.decides]
    due = decided[-1].review_date if decided else None
    if due and due < now()[:10]:
        yield f"The decision on the baseline was due for review on {due}, which has passed."
    runs = [each.run for each in periods]
    yield from _left_out(vault, baseline, runs)
    yield from _tried_before(vault, baseline, periods)
    yield from _out_of_time(baseline, runs)


def earlier_alarm(vault: Vault, baseline: Run) -> Iterator[str]:
    """Yield the caution for a look with no alarm, if an earlier look raised one."""
    looks = vault.monitoring.logged(VIEW, baseline.id)
    if first := next((look for look in looks if look["status"] == Status.ALARM), None):
        yield (
            f"A look on {first['time'][:10]} raised an alarm, over {listed(first['periods'])}. "
            "This one does not, since it has other runs or grades have corrected them."
        )


def _left_out(vault: Vault, baseline: Run, runs: Sequence[Run]) -> Iterator[str]:
    every = {run.id: run for run in vault.runs.all()}
    given = {origin(run, every) for run in runs}
    monitored = [standing(versions).id for versions in monitored_periods(vault, baseline.id)]
    viewed = [run for look in vault.monitoring.logged(VIEW, baseline.id) for run in look["periods"]]
    absent = {origin(every[run], every): run for run in (*viewed, *monitored)}
    if names := listed((run for first, run in absent.items() if first not in given), most=8):
        yield (
            f"Runs that have monitored this baseline are left out: {names}. An alarm that rests on "
            "them is not shown, and the bound on false alarms needs every period."
        )
    for run in runs:
        kin = (each for each in every.values() if origin(each, every) == origin(run, every))
        if (latest := standing(kin)).number > run.number:
            yield f"Run {latest.id} has since taken the place of run {run.id}, and is left out."


def _tried_before(vault: Vault, baseline: Run, periods: Sequence[Results]) -> Iterator[str]:
    """Yield a sentence for each period whose run is not the first on its studies."""
    named = {baseline.id, *(each.run.id for each in periods)}
    for period in periods:
        run = period.run
        earlier = [each.run for each in period.attempts if each.run not in named]
        source: Run = run
        while link := source.spec.resumes or source.spec.rescores or source.spec.replaces:
            earlier.append(link)
            source = vault.runs.get(link)
        tries = map(vault.runs.get, sorted(set(earlier)))
        if names := listed((f"{each.id} ({_outcome(vault, each)})" for each in tries), most=8):
            yield f"Run {run.id} is not the first on its studies. Before it came {names}."


def _outcome(vault: Vault, run: Run) -> str:
    return formatting.result(verdict_of(vault, run)) if run.finished else "INCOMPLETE"


def _out_of_time(baseline: Run, runs: Sequence[Run]) -> Iterator[str]:
    ends = {run.id: max(months) for run in runs if (months := months_of(run))}
    start = max(months_of(baseline), default="")
    if names := listed(run for run, end in ends.items() if end < start):
        yield f"The studies of {names} are older than the baseline's latest, so no later period."
    is_dated = ends and len(ends) == len(runs)
    if is_dated and (last := max(ends.values())) < month_after(now()[:7], -_MONTHS_OF_GRACE):
        yield f"No period has studies from after {last}, so nothing is known of the months since."
