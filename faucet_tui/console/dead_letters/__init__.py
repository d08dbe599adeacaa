"""The Dead letters tab."""
