"""The demo's steps after the conversion, with a script in the real model's place."""

import re

import pytest

from overread.battery.registry import metrics
from overread.cli.demo import demo
from overread.cli.demo_steps import audit_and_report
from overread.core.plan import Result
from overread.services.audit.loading import results_of
from overread.services.audit.preparing import Models
from support import Scripted


@pytest.mark.slow
def test_it_ends_in_a_control_that_earns_a_pass_beside_a_model_that_fails(folders, vault, capsys):
    defaults = {option.name: option.default for option in demo.params}
    model = Scripted(lambda _: "no")
    audit_and_report(folders, vault, defaults["studies"], defaults["sample"], Models(model.handle))
    control, found = (results_of(vault, vault.runs.get(run)) for run in ("r-0001", "r-0003"))
    assert (control.verdict, found.verdict) == (Result.PASS, Result.FAIL)
    assert control.run.spec.plan.criteria == found.run.spec.plan.criteria
    assert (len(control.decisions), control.run.spec.plan.limits) == (11, {})
    assert vault.runs.subjects("r-0001") == vault.runs.subjects("r-0003")
    assert list(vault.reviews.grades()) == []

    shown = capsys.readouterr().out
    ending = shown.partition("7. The result")[2]
    assert max(map(len, ending.splitlines())) <= 80
    assert len(ending.splitlines()) <= 30
    assert [name for name in metrics() if name in ending] == []
    assert re.search(r"Yes, for flagging pneumothorax\..*\| +No\.", ending)
    assert re.search(r"Scripted control \(not a model\).*\n +PASS +\| +FAIL\n", ending)
    assert "Wrong side: pneumothorax (urgent)" in shown

    # A real model's time goes by these.
    assert len({image for request in model.asked for image in request.images}) <= 90
    assert len(model.asked) <= 600
