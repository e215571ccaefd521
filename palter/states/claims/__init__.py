"""Claims about a state: what they mean, and how they are read, proposed and written."""
