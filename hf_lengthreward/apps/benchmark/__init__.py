"""Our `generate()`, Transformers' and CTranslate2, side by side. It needs only torch, Transformers and NumPy."""
