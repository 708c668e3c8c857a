"""Exact phrase-based and syntax-based translation on the Optimal Beam Search engine."""
