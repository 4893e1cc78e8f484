"""The probes, and how they read replies. No I/O and no clock, so a replay is exact."""
