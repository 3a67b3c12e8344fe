"""The analyses, one package each. A lab's own step subclasses `Step` in the same way."""

from tqdist.steps.base import Earlier, Result, Step, Tables
from tqdist.steps.compiling import find_room_for_kernels

__all__ = ["Earlier", "Result", "Step", "Tables"]

find_room_for_kernels()
