"""What is found in a table: ranked claims, compared priors, and their placebos."""
