"""Sessions to and from files: import and export."""
