"""The log of rounds."""
