"""These services maintain the vault and manage its users."""
