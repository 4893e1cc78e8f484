"""The tables by which a pull resumes, and remembers what came only in part."""

STATEMENTS = (
    # `request` is a pseudonym of an accession number, its archive and the options that it was
    # fetched with. It has a row for each study that it brought.
    """CREATE TABLE pulls (
        cohort TEXT NOT NULL REFERENCES cohorts, request TEXT NOT NULL, study TEXT NOT NULL,
        patient TEXT NOT NULL, PRIMARY KEY (cohort, request, study)
    ) STRICT, WITHOUT ROWID""",
    """CREATE TABLE partial_studies (
        cohort TEXT NOT NULL REFERENCES cohorts, study TEXT NOT NULL, patient TEXT NOT NULL,
        PRIMARY KEY (cohort, study)
    ) STRICT, WITHOUT ROWID""",
)
