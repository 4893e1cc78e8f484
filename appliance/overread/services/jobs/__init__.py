"""Jobs, which the UI runs in processes of their own. Each takes a spec and reports events."""
