from typing import ClassVar

from faucet_tui.core.blocks import Block


class TransformConfig(Block):
    type_name: ClassVar[str]
    """What a config writes after `type:`."""

    implementation: ClassVar[str]
    """`package.module:name` of what makes a Transform from this config."""
