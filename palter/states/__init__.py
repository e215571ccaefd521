"""Features, claims and tables as codes, and distributions over them as tensors."""
