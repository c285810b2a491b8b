"""The one writer of a model: its replay, its counts, its covariance and its losses."""
