"""Small generated problems with a known right result. The tests hold each to a bar."""
