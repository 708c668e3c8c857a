"""`tune`, the Trainer's callback, metrics and the report. They replay scorers over one decode."""
