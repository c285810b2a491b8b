"""What users did: their events, the items' neighbours, and the evidence that these give for a user and an item."""
