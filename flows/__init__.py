"""Prefect flows, which schedule the runner's work and show it in a UI."""

from . import telemetry  # noqa: F401 (it must act before Prefect is imported)
from .stacks import convert_scans, run_recipe, start_flow
from .sweeps import start_sweep, sweep_archive

__all__ = ["convert_scans", "run_recipe", "start_flow", "start_sweep", "sweep_archive"]
