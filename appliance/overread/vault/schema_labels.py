"""The table that ties a machine-read label, once it is drawn for review, to its items."""

STATEMENTS = (
    # `exchange` holds the report, the finding and the machine's reading. Studies whose reports are
    # worded alike share it. `marks` locates the deciding sentences.
    """CREATE TABLE drawn_labels (
        exchange INTEGER NOT NULL REFERENCES exchanges ON DELETE CASCADE,
        item TEXT NOT NULL REFERENCES items ON DELETE CASCADE, marks TEXT NOT NULL,
        PRIMARY KEY (exchange, item)
    ) STRICT, WITHOUT ROWID""",
    "CREATE INDEX drawn_labels_by_item ON drawn_labels (item)",
)
