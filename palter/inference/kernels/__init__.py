"""Ways to compute posteriors: the contract in `engine`, the `chooser`, and a file for each."""
