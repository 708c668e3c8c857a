"""Our beam search, Transformers' and CTranslate2's, side by side."""
