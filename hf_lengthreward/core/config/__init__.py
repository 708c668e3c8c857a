"""`LengthConfig`: what it holds, which one is in force, its files, the Hub, and its model card."""
