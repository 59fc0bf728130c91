"""Where a provider is, and the key that opens it."""
