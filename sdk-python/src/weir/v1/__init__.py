"""The generated messages and stubs."""
