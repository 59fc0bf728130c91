"""Every use of a library's private names, one module for each library."""
