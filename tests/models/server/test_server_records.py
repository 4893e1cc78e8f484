"""What is recorded of a model behind a server, when the server moves, changes or goes away."""

import itertools
import json
from dataclasses import replace

import pytest

from loopback import completion, servers
from overread.core.errors import ModelError
from overread.services.audit import running
from overread.services.audit.spec import AuditSpec
from support import audit_as_ordered, figure

FACTUALITY = {"probes": ["factuality"]}
FIRST = {"model": "m", "system_fingerprint": "fp-1"}


@pytest.fixture
def serve():
    with servers() as start:
        yield start


@pytest.fixture
def audited(folders, vault, chest):
    def run(server, name="m", **choice):
        choice = {"model": server.url, "served_model": name, "concurrency": 1, **choice}
        return audit_as_ordered(folders, vault, settings=FACTUALITY, **choice)

    return run


def changing(after, then, first=FIRST):
    """Says yes for so many responses. Then it says no, and declares otherwise."""
    count = itertools.count()
    return lambda _: completion() | first if next(count) < after else completion("No.") | then


def test_another_port_or_a_socket_hides_no_attempt(serve, audited, tmp_path_factory):
    audited(serve())
    assert audited(serve(), "another").attempts == []
    audited(serve())
    last = audited(serve(path=tmp_path_factory.mktemp("s") / "m.sock"))
    assert [attempt.run for attempt in last.attempts] == ["r-0001", "r-0003"]


@pytest.mark.parametrize("field", list(FIRST))
@pytest.mark.parametrize("after", [5, 7, 23])  # five responses come before the run is locked
def test_a_changed_model_stops_the_run_until_the_first_is_back(
    serve, audited, folders, vault, field, after
):
    server = serve(changing(after, {**FIRST, field: "Okapi"}))
    with pytest.raises(ModelError, match=f"has changed.*{field}") as stopped:
        audited(server, concurrency=4)
    assert "Okapi" not in stopped.value.cause + stopped.value.remedy
    assert not vault.database.row("SELECT 1 FROM exchanges WHERE text != 'Yes.'")
    with pytest.raises(ModelError, match="has changed"):
        audit_as_ordered(folders, vault, resume="r-0001")
    assert vault.runs.get(None).finished is None

    server.script = lambda _: completion() | FIRST
    results = audit_as_ordered(folders, vault, resume="r-0001")
    assert (results.complete, results.run.spec.model.declared) == (True, FIRST)


@pytest.mark.parametrize(("first", "then"), [({}, {}), (FIRST, {"system_fingerprint": None})])
def test_a_server_need_not_declare_anything(serve, audited, first, then):
    assert audited(serve(changing(9, then, first))).complete


def test_a_fingerprint_that_varies_can_be_ignored_with_a_caution(serve, audited):
    count = itertools.count()
    server = serve(lambda _: completion() | {"model": "m", "system_fingerprint": next(count)})
    with pytest.raises(ModelError) as refused:
        audited(server)
    assert "--ignore-fingerprint" in refused.value.remedy
    assert any("was ignored" in each for each in audited(server, ignore_fingerprint=True).cautions)
    with pytest.raises(ModelError, match="`model`"):
        audited(serve(changing(9, {"model": "other"})), ignore_fingerprint=True)


def test_a_finished_runs_failures_are_retried_only_with_the_same_model(
    serve, audited, folders, vault
):
    count = itertools.count()
    server = serve(lambda _: (400, {}) if next(count) in (10, 11) else completion() | FIRST)
    assert audited(server).requests["errors"] == 2
    server.script = changing(0, {"model": "other"})
    with pytest.raises(ModelError, match="has changed"):
        audit_as_ordered(folders, vault, resume="r-0001")
    server.script = lambda _: completion() | FIRST
    again = audit_as_ordered(folders, vault, resume="r-0001")
    assert (again.run.id, again.requests["computed"], again.requests["errors"]) == ("r-0002", 2, 0)


def judged_by(judge, folders, vault, server):
    return audit_as_ordered(
        folders,
        vault,
        settings={"probes": ["overcaution"], "limit": 2},
        judge={"model": judge.url, "served_model": "j"},
        model=server.url,
        served_model="m",
    )


def test_the_judges_server_is_held_to_its_model_too(serve, chest, folders, vault):
    judge = serve(changing(4, {"model": "other"}))
    with pytest.raises(ModelError, match="judge on the server has changed"):
        judged_by(judge, folders, vault, serve(lambda _: completion("The lungs are clear.")))
    with pytest.raises(ModelError, match="judge on the server has changed"):
        audit_as_ordered(folders, vault, resume="r-0001")


def test_an_amendment_keeps_the_judge_and_needs_neither_server(serve, chest, folders, vault):
    judge, server = serve(), serve(lambda _: completion("The lungs are clear."))
    first = judged_by(judge, folders, vault, server)
    heard = len(judge.heard), len(server.heard)
    amended = replace(first.run.spec.plan, margin=0.1)
    again = running.run_audit(folders, vault, AuditSpec(rescore=first.run.id, plan=amended))
    assert (again.run.spec.judge, again.figures) == (first.run.spec.judge, first.figures)
    assert (len(judge.heard), len(server.heard)) == heard


@pytest.mark.slow
def test_the_command_warns_of_cut_off_replies_and_decides_nothing(
    overread, chest, serve, tmp_path_factory
):
    message = {"content": None, "reasoning_content": "Let me look at the"}
    answer = {"choices": [{"message": message, "finish_reason": "length"}]}
    server = serve(lambda _: answer, tmp_path_factory.mktemp("s") / "m.sock")
    order = ("audit", "--model", server.url, "--served-model", "m", "--cohort", "chest")
    order += ("--sample", 4, "--closed-tokens", 70, "--json")
    warnings = json.loads(overread(*order, "--dry-run").stdout)["warnings"]
    assert (len(warnings), sum("draft_tokens" in each for each in warnings)) == (3, 1)
    sent = {json.dumps(asked["messages"][0]["content"][0]) for _, _, asked in server.heard}
    assert len(sent) == 4  # the blank picture, and a drawing at two sizes and with grain

    done = overread(*order)
    assert "closed_tokens from 70" in done.stderr
    found = json.loads(done.stdout)
    assert (found["complete"], found["requests"]["errors"]) == (True, 0)
    assert {each["result"] for each in found["criteria"]} <= {"inconclusive", "not_assessed"}

    server.script = lambda _: (404, {})
    unchanged = overread("audit", "--resume", "r-0001", "--json")
    assert ("Nothing has changed" in unchanged.stderr, json.loads(unchanged.stdout)) == (
        True,
        found,
    )
    again = overread.json("audit", "--rescore", "r-0001", "--probes", "factuality")
    assert (again["run"], again["attempts"][0]["run"]) == ("r-0002", "r-0001")
    assert {each["metric"].partition(".")[0] for each in again["criteria"]} == {"factuality"}


@pytest.mark.parametrize(
    ("likeliest", "flagged"), [({"No": 0.6, "Yes": 0.3}, 1), (None, None)], ids=["with", "without"]
)
def test_a_threshold_needs_the_servers_probabilities(
    serve, chest, folders, vault, likeliest, flagged
):
    server = serve(lambda _: completion("No.", likeliest))
    settings = {**FACTUALITY, "findings": ["effusion"], "threshold": 0.3}
    found = audit_as_ordered(folders, vault, settings=settings, model=server.url, served_model="m")
    assert figure(found.figures, "factuality.sensitivity").value == flagged
    assert ("roc" in found.run.spec.not_assessed) == (likeliest is None)
    assert ("gave no probabilities" in " ".join(found.cautions)) == (likeliest is None)
