"""What a reader must know of a run and its cohort before trusting the figures."""
