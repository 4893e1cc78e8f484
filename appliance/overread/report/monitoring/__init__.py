"""The two-page report of monitoring."""
