"""One onnxruntime session for each model in each process."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from tqdist.errors import InputError

PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "CPUExecutionProvider")


def digest_of(path: Path) -> str:
    """Return a fingerprint of a model's file."""
    return xxh3_64_hexdigest(_read(path))


@lru_cache(maxsize=8)
def session_of(path: Path, digest: str) -> Any:
    """Return the session of a model, on a GPU where onnxruntime has one. Threads may share it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    content = _read(path)
    if xxh3_64_hexdigest(content) != digest:
        raise InputError(f"The model {path} changed during the run. Run it again.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # Tiles fill the cores.
    options.use_deterministic_compute = True
    options.enable_mem_pattern = False  # It would keep a plan for each size of window.
    options.log_severity_level = 4  # Errors are raised, and need not be printed too.
    providers = [each for each in PROVIDERS if each in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    except Exception as error:  # Its errors share no narrower base.
        raise InputError(f"{path} is not an ONNX model that can be run: {error}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Give the path of an ONNX file, "
            "in a place that every worker can read."
        ) from None
