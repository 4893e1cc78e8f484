"""Keeps when each answer on a review page was given, in place of when its file was saved."""

STATEMENTS = (
    # In milliseconds, by the reviewer's clock. It is 0 until an answer is imported.
    "ALTER TABLE review_page_items ADD COLUMN answered INTEGER NOT NULL DEFAULT 0",
    "UPDATE review_page_items SET answered = (SELECT imported FROM review_pages WHERE id = page)",
    "ALTER TABLE review_pages DROP COLUMN imported",
)
