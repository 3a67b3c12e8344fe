"""Brings a whole archive up to date: the service file, finding stacks, and the sweep itself."""
