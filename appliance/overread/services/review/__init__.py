"""What a clinician checks: the judge's verdicts, blind, and the mined pairs."""
