"""A file's bytes become units, and their translations become a file of the same kind."""
