"""The benchmark, which times the same requests through overread and through its baselines."""
