"""`dlq list` and `dlq replay`: reading dead letters back, and sending them again."""
