"""The sources that read a history. Each is a file with one compiled function, which `propose` in gather.py calls."""
