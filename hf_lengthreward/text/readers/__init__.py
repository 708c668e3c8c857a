"""Lines, tables, datasets and glossaries, read from files."""
