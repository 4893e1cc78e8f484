"""Services for clinicians' reviews: blinded grading of the judge's rulings, and of mined pairs."""
