"""The tables of radiologists' reports, of accession numbers and of where each label came from."""

STATEMENTS = (
    # A label with an empty origin is a sheet's.
    "ALTER TABLE items ADD COLUMN origin TEXT NOT NULL DEFAULT '{}'",
    # The only place with an accession number in the clear. `key` is its pseudonym.
    "CREATE TABLE accession_numbers (key TEXT PRIMARY KEY, number TEXT NOT NULL) "
    "STRICT, WITHOUT ROWID",
    # Pseudonyms and hashes of who a study's header says that its patient is.
    "CREATE TABLE study_patients (study TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT",
    """CREATE TABLE report_settings (
        cohort TEXT PRIMARY KEY REFERENCES cohorts, record TEXT NOT NULL, batches INTEGER NOT NULL
    ) STRICT""",
    # Every version that was given. `key` groups those of one study, and `link` says how they fit.
    """CREATE TABLE report_versions (
        id INTEGER PRIMARY KEY, cohort TEXT NOT NULL REFERENCES cohorts, digest TEXT NOT NULL,
        batch INTEGER NOT NULL, key TEXT NOT NULL, link TEXT NOT NULL, record TEXT NOT NULL,
        texts TEXT NOT NULL, UNIQUE (cohort, digest)
    ) STRICT""",
    "CREATE INDEX report_versions_by_key ON report_versions (cohort, key)",
    # What follows from each study's versions. `basis` is a hash of all that it was made from.
    """CREATE TABLE study_reports (
        cohort TEXT NOT NULL REFERENCES cohorts, key TEXT NOT NULL, basis TEXT NOT NULL,
        record TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (cohort, key)
    ) STRICT""",
    # The images whose case has its report from here, and whether its indication is from here too.
    """CREATE TABLE report_uses (
        member TEXT PRIMARY KEY REFERENCES members ON DELETE CASCADE, indication TEXT NOT NULL
    ) STRICT""",
    # The list that `overread cohort` drew. `place` is a study's in the random order.
    "CREATE TABLE enrichments (cohort TEXT PRIMARY KEY REFERENCES cohorts, record TEXT NOT NULL) "
    "STRICT",
    """CREATE TABLE listed_studies (
        accession TEXT NOT NULL,
        cohort TEXT NOT NULL REFERENCES enrichments ON DELETE CASCADE, place INTEGER NOT NULL,
        labels TEXT NOT NULL, PRIMARY KEY (accession, cohort)
    ) STRICT""",
)
