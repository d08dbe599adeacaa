"""Defines the base class of every transform's config."""

from typing import ClassVar

from faucet_tui.core.blocks import Block


class TransformConfig(Block):
    type_name: ClassVar[str]
    """What a config writes after `type:`."""

    implementation: ClassVar[str]
    """`package.module:name` of the Step that this config describes."""
