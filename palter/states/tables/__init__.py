"""Pandas in, codes out: the types of columns, labels, and coding. Nothing here is public."""
