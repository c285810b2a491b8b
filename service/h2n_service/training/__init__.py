"""The one writer that learns."""
