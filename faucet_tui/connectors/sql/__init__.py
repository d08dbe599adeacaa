"""What the SQL connectors share."""
