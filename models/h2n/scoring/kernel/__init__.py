"""The CPU's scorer for the `default` network: compiled calls for one request, without the GIL. Start with decide.py."""
