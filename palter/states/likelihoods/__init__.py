"""Speakers and ε as tensors: the probability of each utterance in each state."""
