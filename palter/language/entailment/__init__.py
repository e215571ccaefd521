"""Reading claims with a local entailment model."""
