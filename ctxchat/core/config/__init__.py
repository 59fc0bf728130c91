"""Settings: their types, the built-in providers, and reading and writing the settings file."""
