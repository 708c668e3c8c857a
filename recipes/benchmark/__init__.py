"""Every interface of the package against Transformers and CTranslate2, side by side."""
