"""What every report says of the cohort: who is in it, what they were like, and what befell them."""
