"""Dead letters: browsing them, and sending them to the sink again."""
