"""The tables. A released migration never changes: add another."""

from sqlite_utils import Database, Migrations

from overread.vault import schema_labels, schema_pages, schema_pulls, schema_reports, schema_runs

migrations = Migrations("overread")

ERASED_FROM = "erased from"

_VERSION_1 = (
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT",
    """CREATE TABLE users (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, roles TEXT NOT NULL,
        added TEXT NOT NULL, removed TEXT, fingerprint TEXT NOT NULL, slot_public_key TEXT UNIQUE,
        sealed_signing_key BLOB
    ) STRICT""",
    """CREATE TABLE audit (
        number INTEGER PRIMARY KEY, time TEXT NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL,
        detail TEXT NOT NULL, hash TEXT NOT NULL
    ) STRICT""",
    "CREATE INDEX audit_by_action ON audit (action)",
    "CREATE TABLE images (digest TEXT PRIMARY KEY, png BLOB NOT NULL) STRICT",
    # An erased cohort keeps its row, for the runs that name it.
    """CREATE TABLE cohorts (
        name TEXT PRIMARY KEY, findings TEXT NOT NULL, rule TEXT NOT NULL,
        ingesting INTEGER NOT NULL, erased INTEGER NOT NULL
    ) STRICT""",
    """CREATE TABLE members (
        id TEXT PRIMARY KEY, cohort TEXT NOT NULL REFERENCES cohorts, study TEXT NOT NULL,
        uid TEXT NOT NULL, original TEXT NOT NULL, record TEXT NOT NULL, case_id TEXT NOT NULL,
        picked INTEGER NOT NULL, hold TEXT, UNIQUE (original, cohort)
    ) STRICT""",
    "CREATE INDEX members_by_study ON members (cohort, study)",
    "CREATE INDEX members_by_uid ON members (cohort, uid)",
    # Cases and items never change. A new label makes a new one, and earlier runs keep the old.
    """CREATE TABLE cases (
        id TEXT PRIMARY KEY, member TEXT NOT NULL REFERENCES members, record TEXT NOT NULL
    ) STRICT""",
    "CREATE INDEX cases_by_member ON cases (member)",
    """CREATE TABLE items (
        id TEXT PRIMARY KEY, member TEXT NOT NULL REFERENCES members, finding TEXT NOT NULL,
        question TEXT NOT NULL, gold TEXT NOT NULL, abnormal TEXT NOT NULL, pair TEXT NOT NULL,
        paraphrases TEXT NOT NULL, options TEXT NOT NULL, texts TEXT NOT NULL,
        categories TEXT NOT NULL, current INTEGER NOT NULL
    ) STRICT""",
    "CREATE INDEX items_by_member ON items (member, finding)",
    # `file` is a pseudonym, since paths hold names.
    """CREATE TABLE exclusions (
        cohort TEXT NOT NULL REFERENCES cohorts, file TEXT NOT NULL, reason TEXT NOT NULL,
        PRIMARY KEY (cohort, file)
    ) STRICT""",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, cohort TEXT NOT NULL REFERENCES cohorts, started TEXT NOT NULL,
        finished TEXT, terms TEXT NOT NULL, tally TEXT NOT NULL, figures TEXT
    ) STRICT""",
    """CREATE TABLE run_subjects (
        run TEXT NOT NULL REFERENCES runs, subject TEXT NOT NULL, PRIMARY KEY (run, subject)
    ) STRICT, WITHOUT ROWID""",
    """CREATE TABLE exchanges (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, model TEXT NOT NULL,
        run TEXT NOT NULL REFERENCES runs, image TEXT REFERENCES images, request TEXT NOT NULL,
        text TEXT NOT NULL, scores TEXT NOT NULL, finish TEXT NOT NULL, seconds REAL NOT NULL
    ) STRICT""",
    "CREATE UNIQUE INDEX one_reply_each ON exchanges (key) WHERE finish != 'error'",
    "CREATE INDEX exchanges_by_image ON exchanges (image)",
    """CREATE TABLE trials (
        run TEXT NOT NULL REFERENCES runs, probe TEXT NOT NULL, number INTEGER NOT NULL,
        exchanges TEXT NOT NULL, observations TEXT NOT NULL, PRIMARY KEY (run, probe, number)
    ) STRICT""",
    """CREATE TABLE embeddings (
        encoder TEXT NOT NULL, image TEXT NOT NULL REFERENCES images ON DELETE CASCADE,
        vector BLOB NOT NULL, PRIMARY KEY (image, encoder)
    ) STRICT""",
    # `miner` is a hash of the encoders and settings that chose a pair.
    """CREATE TABLE pairs (
        id INTEGER PRIMARY KEY, cohort TEXT NOT NULL REFERENCES cohorts, miner TEXT NOT NULL,
        encoder TEXT NOT NULL, easy INTEGER NOT NULL, first TEXT NOT NULL REFERENCES items,
        second TEXT NOT NULL REFERENCES items, medical REAL NOT NULL, general REAL NOT NULL,
        review TEXT NOT NULL, UNIQUE (cohort, miner, easy, first, second)
    ) STRICT""",
    "CREATE INDEX pairs_by_first ON pairs (first)",
    "CREATE INDEX pairs_by_second ON pairs (second)",
    """CREATE TABLE run_pairs (
        run TEXT NOT NULL REFERENCES runs, pair INTEGER NOT NULL REFERENCES pairs ON DELETE CASCADE,
        PRIMARY KEY (run, pair)
    ) STRICT, WITHOUT ROWID""",
    "CREATE INDEX run_pairs_by_pair ON run_pairs (pair)",
    # Trials are numbered by their place in the cohort, so a run cannot go on with part of it gone.
    "CREATE TABLE erased_from (run TEXT PRIMARY KEY REFERENCES runs, time TEXT NOT NULL) STRICT",
    f"""CREATE TRIGGER erased_runs_stay BEFORE UPDATE ON runs
        WHEN OLD.id IN (SELECT run FROM erased_from)
        BEGIN SELECT RAISE(ABORT, '{ERASED_FROM}'); END""",
    f"""CREATE TRIGGER erased_runs_have_no_heirs BEFORE INSERT ON runs
        WHEN NEW.terms ->> '$.rescores' IN (SELECT run FROM erased_from)
        BEGIN SELECT RAISE(ABORT, '{ERASED_FROM}'); END""",
    # `replies` counts the different replies that the run had judged for the task.
    """CREATE TABLE review_samples (
        run TEXT NOT NULL REFERENCES runs, task TEXT NOT NULL,
        replies INTEGER NOT NULL, finished TEXT NOT NULL, PRIMARY KEY (run, task)
    ) STRICT""",
    # `exchange` is the judge's, `shown` is the audited model's, and `uses` counts the run's trials.
    """CREATE TABLE review_items (
        run TEXT NOT NULL, exchange INTEGER NOT NULL REFERENCES exchanges, task TEXT NOT NULL,
        position INTEGER NOT NULL, shown INTEGER REFERENCES exchanges,
        subject TEXT NOT NULL, patient TEXT NOT NULL, uses INTEGER NOT NULL,
        PRIMARY KEY (exchange, run), FOREIGN KEY (run, task) REFERENCES review_samples
    ) STRICT""",
    "CREATE INDEX review_items_by_shown ON review_items (shown)",
    # A grade is `final` once its reviewer has seen the judge's verdict. It has no answer if they
    # saw that first.
    """CREATE TABLE grades (
        exchange INTEGER NOT NULL REFERENCES exchanges, reviewer TEXT NOT NULL, answer TEXT,
        time TEXT NOT NULL, final INTEGER NOT NULL, PRIMARY KEY (exchange, reviewer)
    ) STRICT""",
    """CREATE TABLE overrides (
        id INTEGER PRIMARY KEY AUTOINCREMENT, exchange INTEGER NOT NULL REFERENCES exchanges,
        original TEXT NOT NULL, answer TEXT NOT NULL, author TEXT NOT NULL, reason TEXT NOT NULL,
        time TEXT NOT NULL
    ) STRICT""",
    "CREATE INDEX overrides_by_exchange ON overrides (exchange)",
    # An offline page. `key` opens the grades that come back, and `imported` is when the latest
    # were saved.
    """CREATE TABLE review_pages (
        id TEXT PRIMARY KEY, run TEXT NOT NULL REFERENCES runs, reviewer TEXT NOT NULL,
        key BLOB NOT NULL, imported INTEGER NOT NULL
    ) STRICT""",
    """CREATE TABLE review_page_items (
        exchange INTEGER NOT NULL REFERENCES exchanges, page TEXT NOT NULL REFERENCES review_pages,
        position INTEGER NOT NULL, PRIMARY KEY (exchange, page)
    ) STRICT""",
    """CREATE TABLE reports (
        id INTEGER PRIMARY KEY, run TEXT NOT NULL REFERENCES runs, sha256 TEXT NOT NULL,
        document TEXT NOT NULL
    ) STRICT""",
    *(
        f"""CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table}
            BEGIN SELECT RAISE(ABORT, 'append-only'); END"""
        for table in ("audit", "reports")
        for change in ("update", "delete")
    ),
)

_VERSION_2 = (
    # `stratum` is a hash of a set of replies, so every run that has that set shares its sample.
    """CREATE TABLE review_strata (
        stratum TEXT NOT NULL, exchange INTEGER NOT NULL REFERENCES exchanges,
        position INTEGER NOT NULL, PRIMARY KEY (exchange, stratum)
    ) STRICT""",
    # A run's figures as grades have corrected them. `state` is a hash of all of the vault's grades
    # and samples when they were last found to be up to date.
    """CREATE TABLE corrections (
        run TEXT PRIMARY KEY REFERENCES runs, state TEXT NOT NULL, document TEXT NOT NULL
    ) STRICT""",
)

_VERSION_4 = (
    # `kept` marks a further film of its study's case.
    "ALTER TABLE members ADD COLUMN kept INTEGER NOT NULL DEFAULT 0",
    # Every stored image that a case shows.
    """CREATE TABLE case_images (
        shown_in TEXT NOT NULL REFERENCES cases ON DELETE CASCADE, image TEXT NOT NULL,
        is_prior INTEGER NOT NULL, PRIMARY KEY (shown_in, image)
    ) STRICT, WITHOUT ROWID""",
    "INSERT INTO case_images SELECT id, record ->> '$.image.digest', 0 FROM cases",
    "CREATE INDEX case_images_by_image ON case_images (image)",
    "CREATE INDEX run_subjects_by_subject ON run_subjects (subject)",
    # A slice's values are stored once, however many volumes and cohorts have it. `data` is a NumPy
    # archive, packed by Zstandard.
    "CREATE TABLE slice_values (digest TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT",
    """CREATE TABLE slices (
        volume TEXT NOT NULL REFERENCES images ON DELETE CASCADE, position INTEGER NOT NULL,
        content TEXT NOT NULL REFERENCES slice_values, PRIMARY KEY (volume, position)
    ) STRICT, WITHOUT ROWID""",
    # The slices that a cohort was given, of which each study's volume is made. A damaged one has
    # no `content`. The last two records hold what its file says of the study and the patient.
    """CREATE TABLE study_slices (
        cohort TEXT NOT NULL REFERENCES cohorts, study TEXT NOT NULL, uid TEXT NOT NULL,
        frame INTEGER NOT NULL, patient TEXT NOT NULL, content TEXT REFERENCES slice_values,
        record TEXT NOT NULL, member_record TEXT NOT NULL, case_record TEXT NOT NULL,
        PRIMARY KEY (cohort, study, uid, frame)
    ) STRICT""",
    "CREATE INDEX study_slices_by_uid ON study_slices (cohort, uid)",
    *(f"CREATE INDEX {t}_by_content ON {t} (content)" for t in ("slices", "study_slices")),
    *(
        f"""CREATE TRIGGER {table}_free_values AFTER DELETE ON {table} BEGIN
            DELETE FROM slice_values WHERE digest = OLD.content
            AND NOT EXISTS (SELECT 1 FROM slices WHERE content = OLD.content)
            AND NOT EXISTS (SELECT 1 FROM study_slices WHERE content = OLD.content); END"""
        for table in ("slices", "study_slices")
    ),
    # The studies whose case has not been worked out since their latest image was stored.
    """CREATE TABLE pending_studies (
        cohort TEXT NOT NULL REFERENCES cohorts, study TEXT NOT NULL, PRIMARY KEY (cohort, study)
    ) STRICT, WITHOUT ROWID""",
    # The images that a request showed, beyond the one in `exchanges.image`.
    """CREATE TABLE further_images (
        exchange INTEGER NOT NULL REFERENCES exchanges ON DELETE CASCADE,
        image TEXT NOT NULL REFERENCES images, PRIMARY KEY (exchange, image)
    ) STRICT, WITHOUT ROWID""",
    "CREATE INDEX further_images_by_image ON further_images (image)",
)

_VERSION_6 = (
    # They hold only aggregates, so an erasure leaves them. A `document` states its own format.
    """CREATE TABLE run_summaries (
        run TEXT PRIMARY KEY REFERENCES runs, document TEXT NOT NULL
    ) STRICT""",
    # The ids that an erasure has yet to delete. It is empty unless one is under way.
    """CREATE TABLE erasing (
        list TEXT NOT NULL, id ANY NOT NULL, PRIMARY KEY (list, id)
    ) STRICT, WITHOUT ROWID""",
)


def versions() -> set[str]:
    """Return the names of the migrations that this release knows."""
    return {migration.name for migration in migrations.pending(Database(memory=True))}


@migrations(name="1")
def _first_tables(db: Database) -> None:
    for statement in _VERSION_1:
        db.execute(statement)


@migrations(name="2")
def _corrections_by_grades(db: Database) -> None:
    for statement in (*_VERSION_2, *schema_runs.STATEMENTS):
        db.execute(statement)


@migrations(name="3")
def _links_from_rulings_to_replies(db: Database) -> None:
    # It stays NULL in the trials that are there already, since a finished run never changes.
    db.execute("ALTER TABLE trials ADD COLUMN rulings TEXT")


@migrations(name="4")
def _whole_studies(db: Database) -> None:
    for statement in _VERSION_4:
        db.execute(statement)


@migrations(name="5")
def _reports_and_labels(db: Database) -> None:
    for part in (schema_reports, schema_labels, schema_pages, schema_pulls):
        for statement in part.STATEMENTS:
            db.execute(statement)


@migrations(name="6")
def _monitoring_and_erasure_in_steps(db: Database) -> None:
    for statement in _VERSION_6:
        db.execute(statement)
