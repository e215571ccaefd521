"""Expected regret over grids, here or on a cluster, and searches over ε."""
