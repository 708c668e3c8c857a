"""Beam search and certified search, over any decoder."""
