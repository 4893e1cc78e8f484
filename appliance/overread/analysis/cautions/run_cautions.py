"""Cautions about how a run was carried out."""

from collections.abc import Iterator

from overread.core.errors import join_names
from overread.core.judge_models import HOW_TO_REPLACE, RETIRED_ENTAILMENT, WHY_RETIRED
from overread.core.model_info import CompactJudgeInfo, ServerInfo, cluster_of
from overread.core.run import METHOD, Run


def run_cautions(run: Run) -> Iterator[str]:
    yield from _history_cautions(run)
    run_spec, stats = run.spec, run.stats
    for cause, count in stats.causes.items():
        yield f"{count} requests failed, and are left out of the figures. {cause}"
    if halved := halving_caution(run):
        yield halved
    if stats.judge_failures:
        yield f"The judge failed on {stats.judge_failures} replies, which are left out."
    if stats.unasked:
        yield (
            f"{stats.unasked} requests were never put to the model, since run {run_spec.rescores} "
            "did not ask them. A case that needs one is missing, through no fault of the model. "
            f"`overread audit --resume {run.id}` asks them in a new audit, which reuses the stored "
            "replies."
        )
    model, judge = run_spec.model, run_spec.judge
    yield from model.cautions
    yield from (f"Of the judge's server: {caution}" for caution in judge.cautions)
    if isinstance(model, ServerInfo):
        yield "The model's name comes from its server, and could not be verified."
        if not model.on_this_machine:
            yield f"The images and questions left this machine, for {model.server}."
    if cluster_of(model):
        yield "The images and questions left this machine, for a Ray cluster."
    if isinstance(judge, ServerInfo) and not judge.on_this_machine:
        yield (
            "The judge ran on another host. The questions, the model's replies and any report "
            f"text that it compared them with left this machine, for {judge.server}."
        )
    if isinstance(judge, CompactJudgeInfo) and judge.uses_retired_model:
        yield f"The judge's model {RETIRED_ENTAILMENT} {WHY_RETIRED}. {HOW_TO_REPLACE}"
    for whose, about in (("model's", model), ("judge's", judge)):
        if isinstance(about, ServerInfo) and not (about.sampling or about.sampling_refused):
            yield (
                f"An earlier version first asked the {whose} server. It did not turn off the "
                "server's own penalties, which change replies, or check that the server does not "
                "forward requests to the cloud."
            )
        if isinstance(about, ServerInfo) and about.choice.ignore_fingerprint:
            yield (
                f"The fingerprint of the {whose} server was ignored, so a change of model under "
                "one name would not have been noticed."
            )
    if run_spec.environment["seal"] == "python":
        yield "The network seal covered Python code only: native code was not stopped."
    if overrides := judge.overrides:
        yield f"Reviewers overrode {overrides.count} of the judge's verdicts."


def halving_caution(run: Run) -> str | None:
    if not (count := run.stats.halved_batches):
        return None
    return (
        f"{count:,} batch{' was' if count == 1 else 'es were'} halved and asked again after "
        "failing, which is most often for want of memory. That cost time, and by itself lost no "
        "reply. To avoid it, close other programs that use the GPU, or lower `max_pixels` or "
        "`draft_tokens` in a profile. `overread doctor` says what the model needs."
    )


def _history_cautions(run: Run) -> Iterator[str]:
    run_spec = run.spec
    if run_spec.method < METHOD:
        advice = (
            f"It keeps its stored figures. To rescore its replies by the corrected method, run "
            f"`overread audit --rescore {run.id}`."
            if run.finished
            else f"`overread audit --resume {run.id}` completes it as a new run."
        )
        yield (
            "An earlier version made this run. Its method could give a wrong verdict, and has "
            f"since been corrected. {advice}"
        )
    if run_spec.rescores:
        yield f"The replies are those of run {run_spec.rescores}, scored again."
    if run_spec.resumes:
        how = "and takes its place" if run_spec.monitors else "as a new attempt"
        yield (
            f"This run resumes run {run_spec.resumes} {how}. It kept that run's "
            "replies, and asked only what had failed or was lacking."
        )
    yield from _monitoring_cautions(run)


def _monitoring_cautions(run: Run) -> Iterator[str]:
    run_spec = run.spec
    if baseline := run_spec.monitors:
        yield (
            f"This run monitors a later period under the plan of run {baseline}. It is no attempt, "
            "and cannot be approved. Its verdict does not allow for repeated looks: "
            f"`overread monitor {baseline}` does."
        )
    if run_spec.replaces:
        yield f"It replaces run {run_spec.replaces}, whose result for this period was known."
    if run_spec.counted_before:
        yield "It leaves out studies of its cohort that the baseline or another period has counted."
    if run_spec.seen_in:
        yield (
            "This model's replies to some of these studies were already known from monitoring, in "
            f"{join_names(run_spec.seen_in)}. So this is no first look at them: confirm the result "
            "on other studies."
        )
