"""The audit of a table: the analysis, and its report."""
