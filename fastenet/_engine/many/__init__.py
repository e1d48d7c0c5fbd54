"""Many models from one X: folds, batches, groups, resamples and windows."""
