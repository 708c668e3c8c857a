"""Lengths, BLEU and chrF as sacreBLEU computes them, ROUGE, significance, and metrics from `evaluate`."""
