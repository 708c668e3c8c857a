"""`tune`, the Trainer's callback, metrics and the report. They replay scorers over one decode."""

MEMORY_SUFFIXES = ("po", "tmx", "xlf", "xliff")  # files that hold both sides of their pairs, and are no tables
