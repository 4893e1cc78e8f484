"""One file for each probe, exporting `PROBE`."""
