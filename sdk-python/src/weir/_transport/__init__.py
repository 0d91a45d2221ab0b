"""Gets calls to the service, whatever they are for."""
