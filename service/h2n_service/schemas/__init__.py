"""The bodies of requests and responses. They fix shapes and types; `h2n.checks` judges the values."""
