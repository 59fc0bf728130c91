"""The full-text index of every session."""
