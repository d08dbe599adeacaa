"""The Config tab: the editor, its problems, and the file behind it."""
