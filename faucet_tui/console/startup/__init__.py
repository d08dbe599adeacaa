"""Before there is a config to edit: a folder's list of them, and writing a new one."""
