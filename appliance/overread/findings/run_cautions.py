"""What a reader must know about how a run was carried out."""

from collections.abc import Iterator

from overread.core.run import Run


def run_cautions(run: Run) -> Iterator[str]:
    terms, tally = run.terms, run.tally
    for cause, count in tally.causes.items():
        yield f"{count} requests failed, and are left out of the figures. {cause}"
    if tally.judge_failures:
        yield f"The judge failed on {tally.judge_failures} replies, which are left out."
    if server := terms.model.get("server"):
        yield "The model's identity is only what its server declares."
        if not terms.model["on_this_machine"]:
            yield f"The images and questions left this machine, for {server}."
    if "cluster" in terms.model:
        yield "The images and questions left this machine, for a Ray cluster."
    if terms.environment["seal"] == "python":
        yield "The network seal bound Python code only: native code was not stopped."
    if terms.rescores:
        yield f"The replies are those of run {terms.rescores}, scored again."
    if overrides := terms.judge.get("overrides"):
        yield f"Reviewers overrode {overrides['count']} of the judge's verdicts."
