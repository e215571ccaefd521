"""Nouns that palter does not know of, each in a file of its own. The zoo finds them.

A file has a `KIND` ("prior", "speaker", "per-feature speaker" or "reward"), and a function
`example(features)` that gives the noun and its brute-force twin.
"""
