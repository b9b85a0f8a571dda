"""The prepared and model folders. Reading them needs no torch."""
