"""What leaves the vault: the signed report, the annex and the figures as a sheet."""
