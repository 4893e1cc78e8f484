"""What a clinician's grades say about the judge, and how they correct a run's figures."""
