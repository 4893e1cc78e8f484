"""A clinician's blinded check of the judge."""
