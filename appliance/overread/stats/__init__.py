"""Statistics in which the patient is the unit: intervals, resampling, tests and agreement."""
