"""What a cohort holds, what a run takes from it, and how an enriched one is drawn."""
