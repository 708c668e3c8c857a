"""A file from start to end: formats, memory, update, resume and the review list. No torch."""
