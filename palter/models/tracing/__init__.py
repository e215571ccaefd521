"""Turning a user's Pyro program into tables or particles."""
