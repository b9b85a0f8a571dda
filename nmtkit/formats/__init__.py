"""Text in other forms than a line for each sentence: tables, JSON Lines, TMX, and WMT's SGML and XML."""
