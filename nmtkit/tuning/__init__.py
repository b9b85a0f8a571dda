"""Choosing the weights of an n-best list's features for the best BLEU. Nothing here imports torch."""
