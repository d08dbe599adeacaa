"""Files of one JSON object a line."""
