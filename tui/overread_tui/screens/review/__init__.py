"""A clinician's blind review of the judge."""
