"""The H2N service: HTTP API, model worker, trainer, storage and commands."""
