"""One matrix of named features, [candidates, features], for training, serving, reasons and evaluation alike.

To add a feature, write a function under `@feature` in pulses.py, links.py, own.py or resemblance.py.
"""
