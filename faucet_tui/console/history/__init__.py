"""A config's runs, past and live, and which of them the Monitor shows."""
