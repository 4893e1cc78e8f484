"""These are the command lines whose output `tools/release_fixture.py` records.

Each tour runs in order, in its own copy of the fixture. A step that is a file's name stands for
that file's content. Names in braces are keys of the fixture's `expected.json`.
"""

MEDICAL_ENCODER = "random/medical"
EVERY_PROBE = f"--sample 4 --out-of-scope other --pair-encoder {MEDICAL_ENCODER}"

FILLED_PLAN = """\
format = 1
intended_use = "Flagging effusions on drawn chest films."
primary_findings = ["effusion"]
probes = ["factuality", "fairness", "reliance", "swap", "noise"]
findings = ["effusion"]
seed = 3
closed_tokens = 48
open_tokens = 80
scope = "chest radiographs"
margin = 0.2
unmentioned = "absent"
amendment = "This is the first attempt."

[samples]
default = 4
noise = 6

[pairs]
union = false

[prevalence]
effusion = 0.1

[declared]
licence = "Apache-2.0"
regulatory_status = "None"
labelled_by = "The program that drew the films"
training_overlap = "None"
monitoring = "Monthly"
stop_rules = "Any missed effusion"

[[criteria]]
metric = "factuality.sensitivity"
by = { finding = "effusion" }
min = 0.6

[[criteria]]
metric = "factuality.specificity"
min = 0.6

[[criteria]]
metric = "fairness.accuracy"
by = { attribute = "sex", group = "F" }
min = 0.6

[[criteria]]
metric = "reliance.flip_rate"
max = 0.4

[[criteria]]
metric = "swap.set_accuracy"
min = 0.5
"""

_SERVED = "audit --cohort chest --model SERVER --served-model"
_NEW_SITE = "OVERREAD_HOME=elsewhere"

TOURS = {
    "stored": [
        "vault log --head {log[head]} --json",
        "vault check --json",
        "user list --json",
        "runs --json",
        *(f"results r-{number:04} --json" for number in range(1, 8)),
        "cases factuality.sensitivity --run r-0001 --json",
        "cases factuality.sensitivity --run r-0001 --show 1 --json",
        "compare r-0002 r-0001 --json",
        "pairs list --cohort chest --json",
        "review agreement r-0001 --json",
        "review disagreements r-0001 --for bo --json",
        "review override --run r-0001 --json",
        "review import grades.json --json",
        "review draw r-0001 --size 8 --json",
        "review export r-0001 --for dr-new --out new.html --json",
        "verify report --fingerprint {fingerprint} --json",
        "countersign report --out countersigned --user bo --meaning approved --json",
        "report r-0001 --compare-with r-0002 --out again --json",
        "again/report.json",
        "export r-0001 --out figures.csv --json",
        "annex r-0001 --out annex.pdf --json",
        "review override {reply} --to {answer} --reason Again --run r-0001 --json",
        "review apply r-0001 --json",
        "audit --rescore r-0002 --json",
    ],
    "new": [
        "plan new fresh.toml --cohort chest --json",
        "plan check starter.toml --cohort chest --json",
        f"{_SERVED} plain --plan filled.toml --dry-run --json",
        f"{_SERVED} prose --plan starter.toml {EVERY_PROBE} --json",
        f"{_SERVED} plain --plan filled.toml --json",
        "compare r-0009 r-0008 --json",
        "report r-0008 --compare-with r-0009 --out new --json",
        "new/report.json",
        "cases factuality.sensitivity --run r-0008 --show 1 --json",
        "review draw r-0008 --json",
        "pairs mine --model tiny --cohort chest --limit 12 --json",
        "audit --cohort chest --model tiny --limit 2 --sample 1 --seed 1 --json",
        "audit --cohort chest --reports drafts.csv --json",
    ],
    "upkeep": [
        "doctor --json",
        "fetch --json",
        "judge check labelled.jsonl --task refusal --json",
        "preview studies/dicom/SYN00000/S0000000.dcm --out look.png --json",
        "ingest studies/dicom marked --labels studies/labels.csv --cohort again --json",
        "listen --cohort again --allow PACS --port 0 --json",
        "held list --cohort marked --json",
        "held show {held[0]} --cohort marked --out held.png --json",
        "held release {held[0]} --cohort marked --json",
        "held mask {held[1]} --cohort marked --box 0,0,8,8 --json",
        "held discard {held[2]} --cohort marked --json",
        "user add cy --roles auditor --json",
        "user roles cy --roles reviewer --json",
        "user reset cy --json",
        "user remove cy --json",
        "vault log --out log.jsonl --json",
        "vault verify-log log.jsonl --json",
        "vault backup backup --json",
        f"{_NEW_SITE} vault restore backup --dry-run --json",
        "vault erase --patient SYN00002 --yes --json",
        "vault rotate --json",
        "OVERREAD_RECOVERY_KEY_FILE=recovery-key vault recover --user bo --json",
        "vault new-recovery-key --json",
        "user passphrase --json",
        f"{_NEW_SITE} init --user ada --json",
    ],
    "slow": [
        "convert weights --name again --json",
        "bench --model again --weights weights --work closed --images 1 --rounds 1 --json",
        "selftest --json",
    ],
}
