"""The screens that come before the editor: the config picker and the new-config wizard."""
