"""What a plan can decide, and how many patients that takes, before any model is asked."""
