"""Draws a run's replies for review, at random within strata, and says what is left to grade."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from overread.analysis.decisions import Rules
from overread.analysis.review.grade_forecast import first_sample_of_labels, strata_behind
from overread.analysis.review.reply_stratum import ReplyStratum
from overread.analysis.review.strata import Strata, base_of
from overread.core.errors import OverreadError, VaultError, join_names
from overread.core.messages import UNCLEAR
from overread.core.records import Record
from overread.core.review import LABEL
from overread.core.run import Run
from overread.services.audit.loading import results_of
from overread.services.review.corrections import strata_of
from overread.stats.two_phase import allocate
from overread.vault.reviews import Drawn, Sampled
from overread.vault.store import Vault

SIZE = 100
"""Replies to draw for each of the judge's tasks."""


class SampleStatus(Record):
    """One task's sample: the run's distinct `replies`, those `drawn`, and those `left`."""

    task: str
    replies: int
    drawn: int
    left: int


def reviewed_run(vault: Vault, run: str | None) -> Run:
    """Return the run whose verdicts are sampled: this one, or the one whose judge it overrides."""
    return vault.runs.get(base_of(vault.runs.get(run))[1])


def tasks_of(run: Run) -> set[str]:
    """Return the tasks that a review could check for a finished run's figures."""
    figures = run.figures or ()
    rules = Rules(run, figures)
    labelled = (f for f in figures if rules.awaits_labels(f) and not rules.has_priors_labels(f))
    return {task for figure in figures for task in figure.judged} | {LABEL for _ in labelled}


def draw(
    vault: Vault, run: str | None, size: int | None = None, tasks: Collection[str] = ()
) -> list[SampleStatus]:
    """Bring each task's sample up to `size`, or to its usual size, and return the `status`.

    Unclear replies are served first, and then the strata behind the plan's criteria. Drawing again
    extends a sample, and never replaces it.
    """
    sample = _Sample.of(vault, run, tasks)
    for task in sample.tasks:
        sample.fill(task, size)
    return sample.store()


def draw_needed(
    vault: Vault, run: str | None, metric: str | None = None, tasks: Collection[str] = ()
) -> list[SampleStatus]:
    """Draw the replies that each criterion needs graded, optionally for one metric or probe."""
    sample = _Sample.of(vault, run, tasks)
    results = results_of(vault, vault.runs.get(run))
    decisions = [
        d for d in results.decisions if metric in (None, d.criterion.metric, d.criterion.probe)
    ]
    if not any(each.grades_needed for each in decisions):
        raise OverreadError(
            f"More grades would decide no criterion{f' on {metric}' if metric else ''} of run "
            f"{results.run.id}.",
            remedy="`overread results` says of each criterion why it is not decided.",
        )
    for decision in decisions:
        behind = strata_behind(results.rules, sample.strata, decision.criterion)
        strata = [each for each in behind if each.task in sample.tasks]
        if decision.figure and decision.figure.awaits_grades:
            strata = [each for each in strata if each.is_unclear]
        elif any(each.task == LABEL and not each.units.is_reviewed for each in strata):
            strata = [each.frame for each in strata if each.task == LABEL]
        sample.extend(strata, (decision.grades_needed or 0) - sample.ungraded(strata))
    return sample.store()


def ensure_drawn(vault: Vault, run: str | None, tasks: Collection[str] = ()) -> None:
    """Draw the usual sample, unless the run has one, or has one from a run with its replies."""
    sampled = vault.reviews.sampled(reviewed_run(vault, run).id)
    if (absent := set(tasks) - set(sampled)) or not sampled:
        sample = _Sample.of(vault, run, absent)
        for task in sample.tasks:
            if not sample.is_inherited(task):
                sample.fill(task)
        sample.store()


def status(vault: Vault, run: str | None) -> list[SampleStatus]:
    """Return the status of each task's sample, for the user."""
    found = reviewed_run(vault, run)
    drawn = Counter(each.task for each in vault.reviews.drawn(found.id))
    left = Counter(each.task for each in waiting(vault, found.id))
    return [
        SampleStatus(task=task, replies=sample.replies, drawn=drawn[task], left=left[task])
        for task, sample in vault.reviews.sampled(found.id).items()
    ]


def waiting(
    vault: Vault, run: str | None, reviewer: str | None = None, tasks: Collection[str] = ()
) -> list[Drawn]:
    """Return the replies that a reviewer, by default the user, has yet to grade, in order."""
    return without(vault, run, vault.reviews.graded(reviewer or vault.user), tasks)


def without(
    vault: Vault, run: str | None, keys: Collection[str], tasks: Collection[str] = ()
) -> list[Drawn]:
    """Return the run's sample in order, without the replies that have these keys."""
    return [
        each
        for each in vault.reviews.drawn(reviewed_run(vault, run).id)
        if (not tasks or each.task in tasks) and vault.reviews.judged(each.exchange).key not in keys
    ]


@dataclass
class _Sample:
    """A run's sample while it is being extended. It holds rulings by their keys."""

    vault: Vault
    run: Run
    strata: Strata
    tasks: Sequence[str]
    stored: Sequence[Drawn]
    held: dict[str, None]
    """The run's own sample, and the samples of other runs from the very same strata."""
    new: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The newly drawn keys, by the stratum that they were drawn from."""

    @classmethod
    def of(cls, vault: Vault, run: str | None, tasks: Collection[str]) -> "_Sample":
        vault.require("review.draw")
        found = reviewed_run(vault, run)
        if found.finished is None:
            raise VaultError(
                f"Run {found.id} has not finished, so a sample would not cover it.",
                remedy=f"Wait for it, or run `overread audit --resume {found.id}`.",
            )
        strata = strata_of(vault, found)
        used = sorted({each.task for each in strata.all})
        if (strange := set(tasks) - set(used)) or not used:
            raise OverreadError(
                f"Run {found.id} has no verdict{f' on {min(strange)}' if strange else ''} to "
                "review.",
                remedy=f"The judge's tasks in this run: {join_names(used)}.",
            )
        stored = vault.reviews.drawn(found.id)
        keys = [vault.reviews.judged(each.exchange).key for each in stored]
        keys += [key for each in strata.all for key in each.units.drawn]
        held = dict.fromkeys(key for key in keys if key in strata.rulings)
        return cls(vault, found, strata, sorted(tasks or used), stored, held)

    def is_inherited(self, task: str) -> bool:
        """Say whether other runs' samples cover all of the task's strata that the criteria need."""
        own = [each for each in self.strata.all if each.task == task]
        needed = [each for each in self._deciding() if each.task == task] or own
        drawn = any(each.units.drawn for each in own)
        return drawn and all(each.units.drawn or each.units.is_reviewed for each in needed)

    def fill(self, task: str, size: int | None = None) -> None:
        deciding = self._deciding()
        if size is None and task == LABEL:
            size = first_sample_of_labels(deciding) or first_sample_of_labels(self.strata.all)
        unclear = [[each for each in own if each.is_unclear] for own in (deciding, self.strata.all)]
        for strata in (*unclear, deciding, self.strata.all):
            drawn = sum(self.strata.rulings[key].want.task == task for key in self.held)
            frames = [each.frame for each in strata if each.task == task]
            self.extend(frames, (size or SIZE) - drawn)

    def ungraded(self, strata: Iterable[ReplyStratum]) -> int:
        """Count the replies of these strata that have been drawn, and await their grades."""
        keys = {key for each in strata for key in each.units.ungraded}
        return len(keys & self.held.keys())

    def extend(self, strata: Iterable[ReplyStratum], budget: int) -> None:
        """Draw up to `budget` more replies from these strata.

        Strata of different probes overlap, so one's draws can leave another with fewer.
        """
        distinct = list({each.id: each for each in strata}.values())
        while budget > 0 and any(left := [len(self._undrawn(each)) for each in distinct]):
            drawn = [len(each.units.drawn) + len(self.new[each.id]) for each in distinct]
            for stratum, count in zip(distinct, allocate(drawn, left, budget), strict=True):
                free = self._undrawn(stratum) if count else []
                taken = sorted(free, key=lambda key: self._shuffle_key(stratum.id, key))[:count]
                self.new[stratum.id] += taken
                self.held |= dict.fromkeys(taken)
                budget -= len(taken)

    def store(self) -> list[SampleStatus]:
        """Store the sample, with new replies in a random order that hides stratum and ruling.

        Unclear replies come first, which gives no hint of an answer.
        """
        with self.vault.database.transaction():
            self._store()
        return status(self.vault, self.run.id)

    def _store(self) -> None:
        rulings, sampled = self.strata.rulings, {}
        fresh = {key: stratum for stratum, keys in self.new.items() for key in keys}
        known = {self.vault.reviews.judged(each.exchange).key for each in self.stored}
        inherited = [key for key in self.held if key not in fresh and key not in known]
        # Another run's labels are held stratum by stratum, which would give their strata away.
        shown = {
            key: self._shuffle_key("shown", key) for key in self.strata.labels.keys() & inherited
        }
        order = sorted(inherited, key=lambda key: shown.get(key, ""))
        clear = {key: rulings[key].verdict.text != UNCLEAR for key in fresh}
        order += sorted(fresh, key=lambda key: (clear[key], self._shuffle_key("shown", key)))
        order = [key for key in order if rulings[key].want.task in self.tasks]
        first = self.vault.reviews.next_position()
        drawn = [self._drawn(key, position) for position, key in enumerate(order, first)]
        randomly = [
            (fresh[key], each.exchange, each.position)
            for key, each in zip(order, drawn, strict=True)
            if key in fresh
        ]
        for task in self.tasks:
            replies = sum(each.want.task == task for each in rulings.values())
            sampled[task] = Sampled(replies, self.run.finished or "")
        frames = (each for own in self.strata.all if own.task == LABEL for each in (own, own.frame))
        for name, stratum in {each.id: each for each in frames if self.new.get(each.id)}.items():
            labels = {key: self.strata.labels[key] for key in stratum.units.cases}
            self.vault.reviews.add_frame(name, labels)
        self.vault.reviews.add_sample(self.run.id, sampled, drawn, randomly)

    def _deciding(self) -> list[ReplyStratum]:
        rules = Rules(self.run, self.run.figures or ())
        criteria = self.run.spec.plan.criteria
        return [each for c in criteria for each in strata_behind(rules, self.strata, c)]

    def _undrawn(self, stratum: ReplyStratum) -> list[str]:
        """Return the replies that can still be drawn. One already graded or drawn cannot be."""
        units = stratum.units
        return [key for key in units.ungraded if key not in self.held]

    def _shuffle_key(self, purpose: str, key: str) -> str:
        """Return a sort key from the vault's secret, so nobody can choose or predict a draw."""
        return self.vault.pseudonym("review", f"{purpose} {key}")

    def _drawn(self, key: str, position: int) -> Drawn:
        """Return the record of a drawn ruling, with one patient and exchange that it applied to."""
        ruling, uses = self.strata.rulings[key], self.strata.uses[key]
        if items := self.strata.labels.get(key):
            exchange = self.vault.reviews.add_label(self.run.id, ruling, items)
            return Drawn(exchange, LABEL, position, None, items[0].id, items[0].patient, len(items))
        use = next(use for use in uses if use.trial.observations)
        subject = use.trial.observations[0].subjects[0]
        about = (use.shown, subject.id, subject.patient, len(uses))
        return Drawn(ruling.id, ruling.want.task, position, *about)
