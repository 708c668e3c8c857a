"""The ways into `generate()`: `enable`, `custom_generate` and the logits processor."""
