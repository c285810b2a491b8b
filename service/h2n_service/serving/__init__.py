"""What one replica does between a request and the database."""
