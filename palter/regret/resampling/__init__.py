"""A table is a sample: its folds, shuffles and resamples, and the errors that they show."""
