"""Triggers that keep a finished run unchanged. Only an erasure can remove anything from one."""

FINISHED = "a finished run never changes"

_REFUSE = f"BEGIN SELECT RAISE(ABORT, '{FINISHED}'); END"

STATEMENTS = (
    f"""CREATE TRIGGER finished_runs_stay BEFORE UPDATE ON runs
        WHEN OLD.finished IS NOT NULL {_REFUSE}""",
    f"CREATE TRIGGER runs_are_kept BEFORE DELETE ON runs {_REFUSE}",
    f"""CREATE TRIGGER replies_stay BEFORE UPDATE OF request, text, scores, finish ON exchanges
        {_REFUSE}""",
    *(
        f"""CREATE TRIGGER finished_{table}_no_{change} BEFORE {change} ON {table}
            WHEN (SELECT finished FROM runs WHERE id = {row}.run) IS NOT NULL {_REFUSE}"""
        for table in ("trials", "run_subjects", "run_pairs")
        for change, row in (("insert", "NEW"), ("update", "OLD"))
    ),
)
