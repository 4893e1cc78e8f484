"""Looking after the vault and its users."""
