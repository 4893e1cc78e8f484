"""The signed report: aggregates only, and checkable without a vault."""
