import numpy as np
import pytest

from tqdist.errors import InputError
from tqdist.image import Image

INFO = Image.from_array(np.zeros((3, 4, 4)), name="s1", channel_names=["DAPI", "488", "CD3"]).info


@pytest.mark.parametrize(("given", "index"), [(" cd3", 2), (0, 0), (488, 1), ("488", 1)])
def test_a_channel_is_found_by_name_or_index(given, index):
    assert INFO.channel_index(given) == index


@pytest.mark.parametrize("given", [3, -1, "CD4"])
def test_an_unknown_channel_gets_the_valid_names(given):
    with pytest.raises(InputError, match=r"s1 has no channel .*DAPI, 488, CD3"):
        INFO.channel_index(given)
