"""The same requests through overread and through its peers, timed."""
