"""From terms and data to columns: the blueprint that a formula learns, and the rows that it builds."""

from olserve_core.design.blocks import Block
from olserve_core.design.blueprint import Blueprint, Input
from olserve_core.design.language import evaluate
from olserve_core.design.layout import Layout, TermColumns
from olserve_core.design.rows import Design
from olserve_core.design.training import Dropped, prepare

__all__ = ["Block", "Blueprint", "Design", "Dropped", "Input", "Layout", "TermColumns", "evaluate", "prepare"]
