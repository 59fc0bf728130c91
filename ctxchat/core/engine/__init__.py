"""The engine, its open session, and that session's turns. Loaded after the first frame."""
