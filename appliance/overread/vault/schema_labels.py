"""The tables of labels that were drawn for review, and of those that reviewers corrected."""

STATEMENTS = (
    # `exchange` holds the report, the finding and the machine's reading. Studies whose reports are
    # worded alike share it. `marks` locates the deciding sentences.
    """CREATE TABLE drawn_labels (
        exchange INTEGER NOT NULL REFERENCES exchanges ON DELETE CASCADE,
        item TEXT NOT NULL REFERENCES items ON DELETE CASCADE, marks TEXT NOT NULL,
        PRIMARY KEY (exchange, item)
    ) STRICT, WITHOUT ROWID""",
    "CREATE INDEX drawn_labels_by_item ON drawn_labels (item)",
    # Every label of each stratum that a sample was drawn from. `unit` is the key of its reading.
    """CREATE TABLE label_frames (
        item TEXT NOT NULL REFERENCES items ON DELETE CASCADE, stratum TEXT NOT NULL,
        unit TEXT NOT NULL, PRIMARY KEY (item, stratum)
    ) STRICT, WITHOUT ROWID""",
    # `item` is the one that was replaced. It had the label `was`, which came from `source`.
    """CREATE TABLE label_corrections (
        id INTEGER PRIMARY KEY, member TEXT NOT NULL REFERENCES members ON DELETE CASCADE,
        finding TEXT NOT NULL, item TEXT NOT NULL, was TEXT NOT NULL, source TEXT NOT NULL,
        label TEXT NOT NULL, author TEXT NOT NULL, reason TEXT NOT NULL, time TEXT NOT NULL
    ) STRICT""",
    "CREATE INDEX label_corrections_by_member ON label_corrections (member, finding)",
)
