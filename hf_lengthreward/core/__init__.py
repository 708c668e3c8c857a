"""`generate()`: options, scorers, configs, decoders and the search. It needs only torch and Transformers."""
