"""Fetches a list of studies from a PACS into a cohort."""
