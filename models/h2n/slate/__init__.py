"""From scores to a slate and its probabilities."""
