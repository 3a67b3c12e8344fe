"""Checks for the libraries that only training needs."""

from importlib.util import find_spec

from tqdist.errors import RequestError


def require_training() -> None:
    """Raise RequestError, with the command that installs them, if PyTorch or ONNX is missing."""
    if not (find_spec("torch") and find_spec("onnx")):
        raise RequestError(
            "Training a network needs the `train` extra. In tqdist's source folder, "
            'run: pip install ".[train]"'
        )
