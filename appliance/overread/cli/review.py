"""A clinician's review of the judge."""

COMMANDS = ()
