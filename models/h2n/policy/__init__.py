"""From a request to its answer: the passes that it needs, the random draws, and the reasons."""
