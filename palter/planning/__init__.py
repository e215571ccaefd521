"""Speakers who choose what to say, searches over utterances, and conversations."""
