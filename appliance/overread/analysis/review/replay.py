"""Takes a finished run's trials through their stored replies again, with other rulings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from overread.analysis.review.rubric import as_answer, as_verdict
from overread.battery.probe import Setup, Trial
from overread.battery.registry import probes
from overread.core.messages import Judgement, Reply, Request
from overread.core.observation import Observation
from overread.core.run import METHOD, Run
from overread.vault.exchanges import key_of
from overread.vault.reviews import ruling_key
from overread.vault.runs import TrialRecord
from overread.vault.store import Vault

_NEVER_ASKED = Reply("The run has no reply to it.", finish="error")


def can_be_replayed(vault: Vault, run: Run) -> bool:
    """Whether this release would make the same trials, and all their replies are still stored."""
    known = probes()
    same = all(n in known and known[n].version == v for n, v in run.spec.probes.items())
    current = bool(run.finished) and run.spec.method == METHOD and same
    return current and not vault.erasures.time_of(run.id)


@dataclass
class Replay:
    """One probe's trials in one run.

    A generator cannot be rewound, so the probe's trials are made anew for each turn of playing.
    """

    vault: Vault
    run: Run
    probe: str
    setup: Setup
    _known: dict[Request, tuple[str, Reply]] = field(default_factory=dict)

    @cached_property
    def records(self) -> list[TrialRecord]:
        return list(self.vault.runs.trials(self.run.id, self.probe))

    def played(
        self, variants: Mapping[int, Sequence[Mapping[str, str]]]
    ) -> dict[int, list[list[Observation]]]:
        """Play each of these trials once for each set of answers, put in place of the rulings."""
        seen: dict[int, list[list[Observation]]] = {number: [] for number in variants}
        for turn in range(max(map(len, variants.values()), default=0)):
            for number, trial in enumerate(probes()[self.probe].trials(self._narrowed)):
                if turn < len(variants.get(number, ())):
                    seen[number].append(self._play(trial, variants[number][turn]))
        return seen

    @cached_property
    def _narrowed(self) -> Setup:
        return probes()[self.probe].narrowed(self.setup)

    @cached_property
    def _replies(self) -> dict[str, Reply]:
        stored = self.vault.evidence.replies(n for each in self.records for n in each.exchanges)
        return {each.key: each.reply for each in stored.values()}

    def _play(self, trial: Trial, answers: Mapping[str, str]) -> list[Observation]:
        try:
            requests = next(trial)
            while True:
                requests = trial.send([self._reply(request, answers) for request in requests])
        except StopIteration as end:
            return list(end.value)

    def _reply(self, request: Request, answers: Mapping[str, str]) -> Reply:
        want = request.want
        if request not in self._known:
            is_ruling = isinstance(want, Judgement)
            about = self.run.spec.judge if is_ruling else self.run.spec.model
            stored = self._replies.get(key_of(about["identity"], request), _NEVER_ASKED)
            key = ruling_key(want, request.turns[-1].text) if isinstance(want, Judgement) else ""
            self._known[request] = key, stored
        key, stored = self._known[request]
        if isinstance(want, Judgement) and answers.get(key) not in (None, as_answer(want, stored)):
            return as_verdict(want, answers[key])
        return stored
