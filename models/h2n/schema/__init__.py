"""What callers send and get: items, requests, decisions, rules and settings, each with its checks."""
