"""`K·X`, with one operator for each form of `K`."""
