"""A terminal chat client whose conversations never hit the context wall."""

__version__ = "0.2.0"
