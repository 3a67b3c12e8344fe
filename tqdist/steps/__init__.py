"""The analyses, one package each. A lab's own step subclasses `Step` in the same way."""

from tqdist.steps.base import Earlier, Result, Step, Tables

__all__ = ["Earlier", "Result", "Step", "Tables"]
