"""A model's settings as text."""

from workbench.models._text import constructor_arguments, describe_setting

__all__ = ["constructor_arguments", "describe_setting"]
