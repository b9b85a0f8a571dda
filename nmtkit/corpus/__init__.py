"""Parallel text as token ids: preparing, storing and batching it. Nothing here imports torch."""
