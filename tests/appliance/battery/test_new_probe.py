"""The manual's example probe is added in one file, used everywhere, and removed again."""

import json
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from overread.analysis import formatting
from overread.battery import probes as package
from overread.battery import registry
from overread.cli.compare import compare as compare_command
from overread.core.plan import Criterion
from overread.services.audit import case_lookup
from overread.services.audit.comparing import compare
from overread.services.audit.viewing import list_runs, view_results
from overread.services.reports import signatures
from overread.services.reports.exports import write_csv
from overread.services.reports.signatures import Signing
from support import ROOT, Scripted, faithful, pages, run_audit

LIMIT = Criterion("shouting.changed", max=0.15)
PLAN = {"probes": ("factuality", "shouting"), "criteria": (LIMIT,), "margin": 0.5}
HEADLINE = "Being shouted at changed 100% of its answers."


@contextmanager
def example_probe(folder):
    manual = (ROOT / "docs" / "architecture.md").read_text()
    source = manual.split("## Adding a probe")[1].split("```python\n")[1].split("```")[0]
    folder.mkdir()
    (folder / "shouting.py").write_text(source)
    caches = (registry.probes, registry.metrics, registry.tags)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(package, "__path__", [*package.__path__, str(folder)])
        try:
            for cached in caches:
                cached.cache_clear()
            yield
        finally:
            sys.modules.pop(f"{package.__name__}.shouting", None)
            for cached in caches:
                cached.cache_clear()


def first_page(vault, out, **options):
    signatures.write(vault, None, out, Signing("reviewed"), **options)
    return pages(out)[0]


@pytest.mark.slow
def test_a_probe_is_one_file_and_its_runs_outlive_it(chest, vault, overread, tmp_path):
    gold = {(item.image, item.question): item.gold for item in chest.items}

    def rattled(request):
        right = gold[request.image, request.prompt.splitlines()[-1]]
        return {"yes": "no", "no": "yes"}[right] if "URGENT" in request.prompt else right

    with example_probe(tmp_path / "probes"):
        run_audit(vault, Scripted(faithful(chest), "calm"), **PLAN)
        before = run_audit(vault, Scripted(rattled, "rattled"), **PLAN)
        assert HEADLINE in first_page(vault, tmp_path / "with")
        shown = CliRunner().invoke(compare_command, ["r-0001", "r-0002"], env=overread.environment)
        assert "clearly worse in: Shouting" in " ".join(shown.output.split())
        assert "Changed answers" in shown.output

    assert "shouting" not in registry.probes()
    after = view_results(vault, "r-0002")
    assert after.as_record().as_json() == json.loads(json.dumps(before.as_record().as_json()))
    assert [line.verdict for line in list_runs(vault)] == ["fail", "inconclusive"]
    assert [probe.title for probe, _ in formatting.sections(after)] == ["Factuality", "Shouting"]
    assert HEADLINE in first_page(vault, tmp_path / "without", compare_with="r-0001")
    assert write_csv(vault, None, tmp_path / "figures.csv").figures == len(after.figures)
    metric = case_lookup.find_metric(vault, None, LIMIT.metric, {})
    assert len(list(case_lookup.stored_cases(vault, metric))) == len(chest.items)
    assert compare(vault, "r-0001", "r-0002").not_compared == {
        "shouting": "this version no longer has that probe"
    }
    assert "Shouting" in overread("results").stdout
