"""`Translator` and the pipelines: texts are split, protected, decoded, checked, repaired and joined."""
