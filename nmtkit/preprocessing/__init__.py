"""From parallel text, images or recordings to a prepared folder."""
