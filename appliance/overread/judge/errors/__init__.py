"""Compares a drafted report with the signed one, error by error."""
