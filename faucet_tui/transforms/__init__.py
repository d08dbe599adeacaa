"""Changes made to each batch between source and sink."""
