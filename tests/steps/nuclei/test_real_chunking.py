import numpy as np
import pandas as pd
import pytest
import tifffile

from tests.stepping import image_of, load, measure
from tests.steps.earlier import earlier
from tqdist.steps.nuclei import Nuclei
from tqdist.steps.quadrats import Quadrats
from tqdist.steps.spots import Spots


@pytest.mark.parametrize(
    ("path", "pages", "nuclear", "spotted"),
    [
        ("multiplex/codex_lymphoid_5ch.tif", 5, 0, 3),
        ("scans/qptiff/FIHC4_component_data.tif", 5, 3, 0),
        ("scans/qptiff/small_vectra.qptiff", 3, 0, 2),
        ("foci/spots/smfish_tissue.tif", 2, 0, 1),
    ],
)
def test_real_files_give_the_same_labels_at_any_chunk_size(data, path, pages, nuclear, spotted):
    with tifffile.TiffFile(data / path) as file:
        pixels = file.series[0].asarray()
    image = image_of(pixels.reshape(pages, *pixels.shape[-2:])[:, :421, :613], pixel_size_um=0.5)
    runs = []
    for chunk_px in (4096, 200):
        results = {}
        for step in (Spots(channel=spotted), Nuclei(channel=nuclear), Quadrats(channels=[spotted])):
            result = measure(step, image, chunk_px=chunk_px, results=dict(results))
            results[step.name] = earlier(step.kind, result)
        runs.append(results)
    for name, whole in runs[0].items():
        assert len(whole.objects)
        for tiled in (run[name] for run in runs[1:]):
            pd.testing.assert_frame_equal(tiled.objects, whole.objects, rtol=1e-9)
            np.testing.assert_array_equal(load(tiled.labels), load(whole.labels))
            for key, labels in whole.more_labels.items():
                np.testing.assert_array_equal(load(tiled.more_labels[key]), load(labels))
