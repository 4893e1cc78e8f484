"""What leaves the vault: signing, verifying and exporting."""
