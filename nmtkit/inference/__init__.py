"""Text in, text out: everything between a user's lines and the search."""
