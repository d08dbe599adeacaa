"""A terminal console for data pipelines.

The command line and the config format are the public interface, with `faucet_tui.plugin` for those who
write connectors. Every other module is private, and may change in any release.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
