"""The model families that run natively, each described as a `Network`."""
