"""The wordings of the safety probes: their data files, how they are dealt, and how each is put."""
