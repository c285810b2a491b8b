"""Models and bandits as files, of this release and of earlier ones."""
