"""Shows the pipelines of a folder: the home screen, and the list for switching between them."""
