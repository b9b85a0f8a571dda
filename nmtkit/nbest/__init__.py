"""N-best lists in Moses' format. Nothing here imports torch."""
