"""One step of a model behind one small interface, `Decoder`."""
