"""These screens sign, verify and export what leaves the vault."""
