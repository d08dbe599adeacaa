"""The http sink, and the client and credentials that the rest source shares with it."""
