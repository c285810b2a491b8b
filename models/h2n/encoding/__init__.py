"""Raw JSON values and vectors, turned into tensors."""
