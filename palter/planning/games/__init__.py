"""Games in which the listener knows how the speaker plays: persuasion, equilibria, rules."""
