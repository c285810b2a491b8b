"""Alembic migrations for the H2N database."""
