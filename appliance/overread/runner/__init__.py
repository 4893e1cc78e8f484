"""Runs trials, reusing replies from the vault where it can and asking the models for the rest.

A sweep takes all unfinished trials, in batches by case, with one model loaded. A trial that needs
the other model is dropped, and replayed over its stored replies in the next sweep. So memory holds
a few cases' trials and one model, and resuming a run is no different from starting it.

A model's info may say that it takes several `images_per_call`, and several `calls_at_once`,
each from a thread of its own. Everything else happens in the calling thread.

A local model is first asked for all of the run's drafts, which the trials then find stored.
"""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle

from overread.core.messages import Role
from overread.runner.batches import MAX_SHOWN as MAX_SHOWN
from overread.runner.state import LiveTrial, RunState
from overread.runner.sweep import Sweep

_STAGES = {"candidate": "Running trials", "judge": "Judging replies"}


@dataclass(slots=True)
class Runner(RunState):
    """Runs all of a run's trials to completion."""

    def drive(self) -> None:
        self._counted = {probe.id: [0 for _ in probe.trials(own)] for probe, own in self.probes}
        drafting = [(probe, own) for probe, own in self.probes if probe.starts_with_drafts]
        roles: Iterator[Role] = cycle(("candidate", "judge"))
        while left := sum(len(each) - each.count(None) for each in self._counted.values()):
            role = next(roles)
            trials = heapq.merge(
                *(self.start_trials(*both) for both in self.probes), key=LiveTrial.image
            )
            with ExitStack() as stack:
                sweep = Sweep(self, role, stack)
                while drafting and not self.stored_only:
                    sweep.ask_for_drafts(*drafting.pop())
                self.begin(_STAGES[role], left)
                sweep.run_trials(trials)
