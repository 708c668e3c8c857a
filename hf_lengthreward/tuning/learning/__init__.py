"""Learning a reward for each word from sentence pairs. `core/rewards.py` has the formula."""
