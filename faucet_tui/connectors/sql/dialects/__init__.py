"""The databases that the SQL source and sink can speak to."""
