"""`Language`, and what depends on one: sentences, word breaks, numbers, typography and plurals."""
