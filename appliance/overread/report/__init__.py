"""What leaves the vault: the signed report and the CSV, and the encrypted annex of cases."""
