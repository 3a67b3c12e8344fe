"""Connected pixels above a threshold, measured as whole objects."""

from tqdist.steps.objects.step import Objects

__all__ = ["Objects"]
