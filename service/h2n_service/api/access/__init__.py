"""Who may do what: keys, scopes, tokens and browsers."""
