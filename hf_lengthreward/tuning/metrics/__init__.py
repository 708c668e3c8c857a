"""Lengths, BLEU and chrF as sacreBLEU computes them, significance, and metrics from `evaluate`."""
