"""Two ways to decode rows: together from cached prefixes, or alone with the stock `generate`."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

import torch

from overread_models.general.rows import Prompt, Row
from overread_models.general.stepping import State, Stepper, first_tokens, gathered, has_same_axes
from overread_models.general.stock_model import StockModel

MAX_ROWS = 32
"""The most rows in one pass."""


def take_step(rows: Sequence[Row], logits: torch.Tensor, stops: Collection[int]) -> None:
    """Give each row its step. Only a few numbers a row leave the device, in one copy."""
    wanted = [row.wanted() for row in rows]
    most = max(map(len, wanted))
    index = torch.tensor([each + [0] * (most - len(each)) for each in wanted], dtype=torch.long)
    wide = logits.double()
    columns = [wide.argmax(1, keepdim=True), wide.logsumexp(1, keepdim=True)]
    read = torch.cat([*columns, wide.gather(1, index.to(wide.device))], dim=1).tolist()
    for row, own, (best, total, *found) in zip(rows, wanted, read, strict=True):
        row.take(int(best), total, found[: len(own)], stops)


class Alone:
    """Decodes each row with a `generate` call of its own. It suits any architecture."""

    def __init__(self, stock: StockModel, work: Counter[str]) -> None:
        self._stock, self._work = stock, work

    def decode(self, rows: Sequence[Row]) -> Iterator[None]:
        """Decode the rows, and yield whenever some may have finished."""
        for row in rows:
            self._decode(row)
            yield

    def forget(self) -> None:
        """It keeps nothing between calls."""

    def _decode(self, row: Row) -> None:
        def choose(_: Any, logits: torch.Tensor) -> torch.Tensor:
            if not row.is_done:  # on a GPU, `generate` may look at its criteria one step late
                self._work["decoder_passes"] += 1
                take_step([row], logits, self._stock.runtime_config.stop_tokens)
            only = torch.full_like(logits, -torch.inf)
            only[:, row.written[-1] if row.written else 0] = 0
            return only

        def is_done(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([row.is_done], device=ids.device)

        self._work["prefills"] += 1
        more = {"logits_processor": [choose], "stopping_criteria": [is_done]}
        self._stock.generate(row.prompt.inputs, row.steps, eos_token_id=None, **more)
        assert row.is_done


class Together:
    """Reads each prefix once, and decodes rows in batches with no padding.

    Rows are taken from the shortest prompt to the longest. Those of one length read the rest of
    their prompts together, and join the running batch when it has grown to that length.
    """

    def __init__(self, stock: StockModel, work: Counter[str], capacity: int) -> None:
        """`capacity` is the most tokens in a batch's cache, and also in the kept prefixes."""
        self._stepper, self._stops = Stepper(stock), stock.runtime_config.stop_tokens
        self._work, self._capacity = work, capacity
        self._prefixes: dict[Hashable, State] = {}

    def decode(self, rows: Sequence[Row]) -> Iterator[None]:
        """Decode the rows, and yield whenever some may have finished."""
        groups: dict[Hashable, list[Prompt]] = {}
        for prompt in dict.fromkeys(row.prompt for row in rows):
            groups.setdefault(prompt.prefix, []).append(prompt)
        # In the order given, so that the prefixes of one image share a run of the vision tower.
        common = {prefix: self._common(prompts) for prefix, prompts in groups.items()}
        waiting = sorted(rows, key=lambda row: len(row.prompt.tokens))
        active: list[Row] = []
        state: State | None = None
        while waiting or active:
            length = state.length if state else len(waiting[0].prompt.tokens)
            due = [row for row in waiting if len(row.prompt.tokens) == length]
            parts = [(state, list(range(len(active))))] if state else []
            for cohort in self._cohorts(due, active):
                prefix = cohort[0].prompt.prefix
                if parts and not has_same_axes(parts[0][0], common[prefix]):
                    continue
                parts.append(self._read(cohort, common[prefix]))
                active += cohort
                waiting = [row for row in waiting if row not in cohort]
                if all(row.prompt.prefix != prefix for row in waiting):
                    del common[prefix]
            logits = torch.cat([part.logits[places] for part, places in parts])
            take_step(active, logits, self._stops)
            state, active = self._advanced(parts, active)
            del parts
            yield

    def forget(self) -> None:
        self._prefixes.clear()

    def _cohorts(self, due: Sequence[Row], active: Sequence[Row]) -> list[list[Row]]:
        """Return as many of the rows as the batch has room for, by prefix."""
        cohorts: dict[Hashable, list[Row]] = {}
        held = sum(map(_most_tokens, active))
        for row in islice(due, MAX_ROWS - len(active)):
            held += _most_tokens(row)
            if held > self._capacity and (active or cohorts):
                break
            cohorts.setdefault(row.prompt.prefix, []).append(row)
        return list(cohorts.values())

    def _common(self, prompts: Sequence[Prompt]) -> State:
        """Return the state after the tokens that all these prompts start with."""
        first = prompts[0]
        if (state := self._prefixes.pop(first.prefix, None)) is None:
            self._work["prefills"] += 1
            state = self._stepper.start(first_tokens(first.inputs, first.shared))
        self._prefixes[first.prefix] = state
        while sum(each.length for each in self._prefixes.values()) > self._capacity:
            del self._prefixes[next(iter(self._prefixes))]
        columns = zip(*(prompt.tokens[first.shared :] for prompt in prompts), strict=False)
        more = [column[0] for column in takewhile(lambda each: len(set(each)) == 1, columns)]
        return self._step(gathered([(state, [0])]), [more]) if more else state

    def _read(self, cohort: Sequence[Row], common: State) -> tuple[State, list[int]]:
        """Read the rest of the rows' prompts. Return the state, and each row's place in it."""
        rests = [row.prompt.tokens[common.length :] for row in cohort]
        distinct = list(dict.fromkeys(rests))
        state = gathered([(common, [0] * len(distinct))])
        return self._step(state, distinct) if rests[0] else state, list(map(distinct.index, rests))

    def _advanced(
        self, parts: Sequence[tuple[State, list[int]]], rows: Sequence[Row]
    ) -> tuple[State | None, list[Row]]:
        """Drop the finished rows, and feed each of the rest its last token."""
        remaining, in_order = [row for row in rows if not row.is_done], iter(rows)
        if not remaining:
            return None, []
        kept = [(part, [p for p in places if not next(in_order).is_done]) for part, places in parts]
        (state, places), *others = kept = [each for each in kept if each[1]]
        if others or places != list(range(len(state.logits))):
            state = gathered(kept)
        return self._step(state, [row.written[-1:] for row in remaining]), remaining

    def _step(self, state: State, tokens: Sequence[Sequence[int]]) -> State:
        self._work.update(decoder_passes=1, decoder_tokens=sum(map(len, tokens)))
        self._work["most_rows"] = max(self._work["most_rows"], len(tokens))
        return self._stepper.advance(state, tokens)


def _most_tokens(row: Row) -> int:
    return len(row.prompt.tokens) + row.steps
