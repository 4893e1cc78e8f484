"""What a reader must know about how a run was carried out."""

from collections.abc import Iterator

from overread.core.run import METHOD, Run


def run_cautions(run: Run) -> Iterator[str]:
    yield from _of_its_history(run)
    terms, tally = run.terms, run.tally
    for cause, count in tally.causes.items():
        yield f"{count} requests failed, and are left out of the figures. {cause}"
    if tally.judge_failures:
        yield f"The judge failed on {tally.judge_failures} replies, which are left out."
    if tally.unasked:
        yield (
            f"{tally.unasked} requests were never put to the model, since run {terms.rescores} "
            "did not ask them. Their cases are missing, through no fault of the model. "
            f"`overread audit --resume {run.id}` asks them in a new audit, which reuses the stored "
            "replies."
        )
    if server := terms.model.get("server"):
        yield "The model's identity is only what its server declares."
        if not terms.model["on_this_machine"]:
            yield f"The images and questions left this machine, for {server}."
    if "cluster" in terms.model:
        yield "The images and questions left this machine, for a Ray cluster."
    if (server := terms.judge.get("server")) and not terms.judge["on_this_machine"]:
        yield (
            "The judge ran on another host. The questions, the model's replies and any report "
            f"text that it compared them with left this machine, for {server}."
        )
    for whose, about in (("model's", terms.model), ("judge's", terms.judge)):
        if about.get("choice", {}).get("ignore_fingerprint"):
            yield (
                f"The fingerprint of the {whose} server was ignored, so a change of model under "
                "one name would not have been noticed."
            )
    if terms.environment["seal"] == "python":
        yield "The network seal bound Python code only: native code was not stopped."
    if overrides := terms.judge.get("overrides"):
        yield f"Reviewers overrode {overrides['count']} of the judge's verdicts."


def _of_its_history(run: Run) -> Iterator[str]:
    terms = run.terms
    if terms.method < METHOD:
        way_on = (
            f"It keeps its stored figures. To rescore its replies by the corrected method, run "
            f"`overread audit --rescore {run.id}`."
            if run.finished
            else f"`overread audit --resume {run.id}` completes it as a new run."
        )
        yield (
            "An earlier version made this run. Its method could give a wrong verdict, and has "
            f"since been corrected. {way_on}"
        )
    if terms.rescores:
        yield f"The replies are those of run {terms.rescores}, scored again."
    if terms.resumes:
        yield (
            f"This run resumes run {terms.resumes} as a new attempt. It kept that run's replies, "
            "and asked only what had failed or was lacking."
        )
    if terms.amended_after:
        yield (
            f"The plan was amended after the replies of run {terms.amended_after} were known, so "
            "its limits were not fixed in advance. Confirm the result on other studies."
        )
