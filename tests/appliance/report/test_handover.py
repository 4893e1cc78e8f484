"""What a site hands over: a row for each case, and a model card."""

import csv
import io
import json
import re
import stat
from collections import defaultdict
from statistics import fmean

import pytest
from lxml import etree

from overread.core.errors import OverreadError
from overread.core.messages import Reply
from overread.core.plan import Criterion
from overread.report.chai.card import NAMESPACE, parse
from overread.report.chai.merging import THEIRS
from overread.report.csv_export import as_cell
from overread.services.audit.viewing import view_results
from overread.services.reports.case_export import write_cases
from overread.services.reports.exports import write_card
from overread.services.review import sampling
from overread.vault import store
from overread.vault.erasure_scope import Scope
from overread.vault.roles import Refused
from rivals import build_rivals_ward, erring
from support import PASSPHRASE, Scripted, faithful, figure, plain_judge, run_audit
from wards import audit, grade_sample, opened, prose

VENDORS = f"""<?xml version="1.0"?>
<AppliedModelCard xmlns="{NAMESPACE}">
  <BasicInfo><ModelName>Lungwise</ModelName><ModelDeveloper>A &amp; B</ModelDeveloper></BasicInfo>
  <Warnings><KnownRisksAndLimitations>None &lt;at all&gt;</KnownRisksAndLimitations></Warnings>
  <KeyMetrics><UsefulnessUsabilityEfficacy><Results><MetricResult>
    <Label>Sensitivity</Label><ValueJson>{{"kind":"single","value":99.9}}</ValueJson>
  </MetricResult></Results></UsefulnessUsabilityEfficacy></KeyMetrics>
  <Unknown>It is not in the schema.</Unknown>
</AppliedModelCard>"""


@pytest.fixture
def ward(made_once, folders):
    vault = opened(made_once("rivals", build_rivals_ward) / "site", folders)
    yield vault
    vault.close()


def rows_in(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def test_labels_and_readings_give_the_runs_figures(ward, overread, tmp_path):
    def script(item, n, _):
        if n == 3:
            return Reply("http://10.1.2.3 refused", finish="error")
        return "I cannot tell." if n == 4 else erring(lambda _, n: n % 5 == 0)(item, n, "")

    figures = audit(ward, script, probes=("factuality", "fairness")).figures
    said = overread("export", "--cases", "--out", out := tmp_path / "cases.csv").stdout
    assert "unencrypted" in said
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert list(ward.log.entries())[-1].action == "case.export"
    assert "10.1.2.3" not in out.read_text()

    rows = [row for row in rows_in(out) if row["probe"] == "factuality"]
    assert (len(rows), len({row["patient"] for row in rows})) == (96, 95)
    for name, label in (("sensitivity", "yes"), ("specificity", "no")):
        own = [row for row in rows if row["label"] == label and row["reading"]]
        found = figure(figures, f"factuality.{name}")
        assert (sum(row["reading"] == label for row in own), len(own)) == (found.k, found.n)
        on_ap = fmean(row["reading"] == label for row in own if row["view"] == "AP")
        assert on_ap == figure(figures, f"fairness.{name}", attribute="view", group="AP").value
    assert sum("accuracy=runtime_error" in row["missing"] for row in rows) == 2
    # The ward's scripts give no 8 times the probability of yes.
    chances = {float(row["probability"]) for row in rows if row["reading"] == "no"}
    assert list(chances) == [pytest.approx(1 / 9)]


def test_at_a_threshold_a_row_has_the_probability_that_gave_its_reading(ward, tmp_path):
    audit(ward, lambda *_: "No, I see none.", threshold=0.1)
    write_cases(ward, None, out := tmp_path / "cases.csv")
    row = next(row for row in rows_in(out) if row["probe"] == "factuality")
    assert (row["reply"], row["reading"], row["threshold"]) == ("No, I see none.", "yes", "0.1")
    assert float(row["probability"]) == pytest.approx(1 / 9)


def test_the_rows_of_every_probe_give_its_pooled_means(vault, chest, tmp_path):
    script = faithful(chest)

    def fickle(request):
        words = request.turns[-1].text
        return (
            ["yes", "no", "Hm.", "I cannot tell."][n]
            if (n := len(words) % 9) < 4
            else script(request)
        )

    plan = {"probes": (), "findings": ("effusion", "pneumothorax"), "samples": {"default": 4}}
    results = run_audit(vault, Scripted(fickle), plain_judge().handle, **plan)
    write_cases(vault, None, out := tmp_path / "cases.csv")
    rows, checked = defaultdict(list), set()
    for row in rows_in(out):
        rows[row["probe"]].append(row)
    assert rows.keys() == results.run.spec.probes.keys()
    for probe, own in rows.items():
        keys = {(r["case"], r["other_case"], r["finding"], r["condition"]) for r in own}
        assert len(keys) == len(own), probe
    for each in results.figures:
        metric, probe = results.definitions.metrics[each.id], each.id.partition(".")[0]
        if not metric.is_mean or each.value is None:
            continue
        wanted = {**metric.where, **each.by}
        if "group" in wanted:
            wanted[wanted.pop("attribute")] = wanted.pop("group")
        elif wanted.get("attribute") == "":
            del wanted["attribute"]
        wanted = {"reading" if tag == "said" else tag: level for tag, level in wanted.items()}
        if wanted.pop("category", "") or wanted.pop("mismatched", ""):
            continue
        cells = (r[f"value_{metric.measure}"] for r in rows[probe] if wanted.items() <= r.items())
        assert fmean(map(float, filter(None, cells))) == pytest.approx(each.value), each.key
        checked.add(probe)
    assert len(checked) > 12
    for row in (row for own in rows.values() for row in own):
        if {row["reading"], row["reply"]} <= {"yes", "no"} and row["probe"] != "reliance":
            assert row["reply"] == row["reading"], "the reply is the one that was read"


def test_a_reply_is_no_formula_and_names_no_patient(ward, tmp_path):
    replies = [
        "=cmd|' /C calc'!A0",
        "Yes;@SUM(1)\r\n=2+2",
        "Yes. The film is marked THISTLEWICK, Odile.",
        "Yes, " + "\U0001fac1" * 20_000,
    ]
    audit(ward, lambda item, n, _: replies[n] if n < len(replies) else item.gold)
    write_cases(ward, None, out := tmp_path / "cases.csv")
    text = out.read_bytes().decode()
    assert text.startswith("\ufeff")
    assert len(text.splitlines()) == 97
    assert not re.search(r'[,;\n]"?[=+@]', text)
    assert not re.search("(?i)thistlewick|odile|MRN55|ACC70", text)
    assert max(len(row["reply"].encode("utf-16-le")) // 2 for row in rows_in(out)) < 32_767
    assert as_cell("\uff1d1") == "'\uff1d1"


def test_it_takes_the_role_and_leaves_out_an_erased_patient(ward, folders, tmp_path):
    audit(ward, erring(lambda *_: False))
    ward.users.add("eve", ["auditor"], PASSPHRASE)
    auditor = store.unlock(folders.home, "eve", PASSPHRASE)
    with pytest.raises(Refused):
        write_cases(auditor, None, out := tmp_path / "cases.csv")
    auditor.close()
    assert not list(tmp_path.glob("*cases.csv*"))

    gone = ward.cohorts.load("chest").cases[0].patient
    ward.erasures.erase(Scope([gone]))
    written = write_cases(ward, None, out)
    assert (written.patients, gone in out.read_text()) == (94, False)
    assert "Erased patients are left out" in written.warnings[0]


def test_a_graded_reply_has_its_grade_beside_the_judges_reading(ward, tmp_path):
    audit(ward, lambda i, n, _: prose(i, n, "yes", "no") if i.gold == "yes" and n < 6 else i.gold)
    sampling.draw(ward, None, 20)
    grade_sample(ward)
    write_cases(ward, None, out := tmp_path / "cases.csv")
    rows = [row for row in rows_in(out) if row["label"] == "yes"]
    found = figure(view_results(ward, None).figures, "factuality.sensitivity")
    shares = [
        fmean(row[key] == "yes" for row in rows) for key in ("reading", "uncorrected_reading")
    ]
    assert shares == [found.value, found.uncorrected] == [42 / 48, 1]


def results_on(path):
    found = etree.parse(path).iterfind(".//{*}MetricResult")
    return {each[0].text: json.loads(each[1].text) for each in found}


def test_a_card_has_the_runs_figures_and_marks_the_vendors_claims(ward, overread, tmp_path):
    limit = Criterion("factuality.sensitivity", {"finding": "pneumothorax"}, min=0.9)
    audit(ward, erring(lambda i, n: i.gold == "yes" and n < 12), limit, name="</x>\x00&")
    (vendor := tmp_path / "vendor.xml").write_text(VENDORS.replace("\n", "\r\n"), "utf-8-sig")
    out = tmp_path / "card.xml"
    overread("export", "--format", "chai", "--vendor-card", vendor, "--out", out)
    results, card = results_on(out), etree.parse(out)
    [ours] = [value for label, value in results.items() if "Sensitivity (pneumothorax)" in label]
    assert (ours["kind"], ours["estimate"], ours["level"]) == ("estimate_ci", 75, 95)
    assert results[f"{THEIRS}: Sensitivity"] == {"kind": "single", "value": 99.9}
    local, claimed = card.findtext(".//{*}KnownRisksAndLimitations").split("\n\n")
    assert "the limit of at least 90% is not met" in local
    assert claimed == f"{THEIRS}: None <at all>"
    assert card.findtext(".//{*}ModelDeveloper") == "A & B"
    assert card.findtext(".//{*}FundingSource") == "Not stated."
    with pytest.raises(OverreadError, match="earlier export"):
        write_card(ward, None, tmp_path / "again.xml", out)


def test_a_card_withholds_small_groups_and_fits_the_schema(vault, chest, public_data, tmp_path):
    run_audit(vault, Scripted(faithful(chest)), probes=("factuality", "fairness"))
    schema = etree.parse(public_data / "chai" / "schema.xsd")
    for signature in schema.xpath("//*[@schemaLocation or @ref='ds:Signature']"):
        signature.getparent().remove(signature)
    (partial := tmp_path / "vendor.xml").write_text(VENDORS)
    for number, vendor in enumerate((partial, public_data / "chai" / "example.xml", None)):
        write_card(vault, None, out := tmp_path / f"{number}.xml", vendor)
        etree.XMLSchema(schema).assertValid(etree.parse(out))
    # No finding and no sex has 11 of these 12 patients.
    assert not [label for label in results_on(out) if re.search(r"\((effusion|sex,)", label)]
    assert "fewer than 11 patients are withheld" in out.read_text()


@pytest.mark.parametrize(
    ("declared", "saved"),
    [("UTF-8", "utf-16"), ("UTF-16", "utf-16"), ("utf-16", "utf-8"), ("ISO-8859-1", "latin-1")],
)
def test_a_vendors_card_reads_the_same_however_an_editor_saved_it(declared, saved):
    text = VENDORS.replace("?>", f' encoding="{declared}"?>').replace("Lungwise", "R\u00f6ntgen")
    assert parse(text.encode(saved)).texts["BasicInfo/ModelName"] == "R\u00f6ntgen"
    with pytest.raises(OverreadError, match="entities"):
        parse(text.replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>').encode(saved))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><AppliedModelCard>&b;</AppliedModelCard>', "entities"),
        ("<AppliedModelCard>\n<a>", "as XML at line 2"),
        ('<?xml version="1.0" encoding="none"?><AppliedModelCard a="\xf6"/>', "as XML"),
        ("<html/>", "is no AppliedModelCard"),
        (" " * 3_000_000, "over 2 MB"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_plain_card_is_refused(vault, tmp_path, content, cause):
    (vendor := tmp_path / "vendor.xml").write_text(content, "latin-1")
    with pytest.raises(OverreadError, match=cause):
        write_card(vault, None, tmp_path / "card.xml", vendor)
