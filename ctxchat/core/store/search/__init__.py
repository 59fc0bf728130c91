"""Finding text: the full-text index of every session, and plain search within one."""
