"""The kinds of file that can be imported, a module each. None of them touches the database."""
