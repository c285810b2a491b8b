"""What the library and the client both take and raise. It needs only the standard library."""
