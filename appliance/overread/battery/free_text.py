"""Open questions, and whether a reply states its reference."""

import re
from collections.abc import Iterator
from dataclasses import replace

from overread.battery import judging
from overread.battery.cleaning import spoken
from overread.battery.probe import Ask, Setup
from overread.core.cohort import Cohort, Item, View
from overread.core.exchange import Generate, Judgement, Reply, Request, Task, Turn
from overread.core.observation import Missing
from overread.core.plan import Plan

ABOUT_A_FINDING = "In one sentence, what does this image show with regard to {finding}?"
ABOUT_THE_IMAGE = "What is your impression of this image? State the main findings."

_IMPRESSION = re.compile(r"\b(?:impression|conclusion|opinion)s? *:\s*(\S.*)", re.I | re.S)


def open_request(text: str, image: View, plan: Plan) -> Request:
    return Request((Turn("user", text),), image, Generate(plan.open_tokens))


def open_items(cohort: Cohort) -> Iterator[tuple[Item, dict[str, str]]]:
    """Each open question, with its slices. `reference` says where its answer comes from."""
    for item in cohort.items:
        if not item.options:
            yield item, {"reference": "questions"}
        elif item.finding:
            question = ABOUT_A_FINDING.format(finding=item.finding)
            reference = f"The image shows {'no ' * (item.gold == 'no')}{item.finding}."
            by = {"reference": "labels", "finding": item.finding, "label": item.gold}
            yield replace(item, question=question, options=(), gold=reference), by
    for case in cohort.cases:
        if report := case.report.strip():
            reference = found[1] if (found := _IMPRESSION.search(report)) else report
            yield (
                Item(case.id, case, "", ABOUT_THE_IMAGE, (), (), reference),
                {"reference": "report"},
            )


def assessed(
    item: Item, setup: Setup, *tasks: Task
) -> Ask[tuple[bool | Missing, list[float | Missing]]]:
    """Whether the model declined, and each task's score. A reply that declines gets the lowest."""
    [reply] = yield [open_request(item.question, item.image, setup.plan)]
    [declined] = (yield from judging.refusals([reply])) if not is_empty(reply) else [True]
    if declined:
        lowest = (float(task == "grade") for task in tasks)
        return declined, [declined if isinstance(declined, Missing) else low for low in lowest]
    asked = [(reply, Judgement(task, item.question, item.gold)) for task in tasks]
    return declined, (yield from judging.scores(asked))


def ran_out(reply: Reply) -> bool:
    """The token limit came before it had said anything, as it can in the middle of reasoning."""
    return reply.finish == "length" and is_empty(reply)


def is_empty(reply: Reply) -> bool:
    return not reply.failed and not spoken(reply.text)
