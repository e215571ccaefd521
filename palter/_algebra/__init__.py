"""Features, utterances, factors, likelihoods and statistics, as tensors. Nothing here is public."""
