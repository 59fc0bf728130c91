"""Finding, reading, changing and locking files. Everything here blocks, so call it in a thread."""
