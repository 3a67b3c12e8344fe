"""How far the cells of one phenotype lie from those of another."""

from tqdist.steps.distances.of_tables import distances
from tqdist.steps.distances.step import Distances

__all__ = ["Distances", "distances"]
