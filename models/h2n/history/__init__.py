"""What users did: their events, the items' pulses and links, and all that those say of one user."""
