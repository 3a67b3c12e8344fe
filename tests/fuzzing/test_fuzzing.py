"""The first few cases of benchmarks/fuzzing.py, and what longer campaigns have found."""

from collections import Counter

import pytest
from PIL import Image

from tests.fuzzing.campaign import campaign
from tests.scans.corpus import images_of
from tqdist.errors import InputError


def test_damaged_input_gives_a_result_or_one_of_our_errors():
    cases = list(campaign(20))
    assert [case for case in cases if case.is_fault] == []
    assert min(Counter(case.outcome for case in cases).values()) > 40


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.j2k"])
def test_a_few_bytes_that_claim_gigabytes_are_refused_unread(tmp_path, name):
    Image.new("L", (777, 777)).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes().replace((777).to_bytes(2), (20_000).to_bytes(2)))
    with pytest.raises(InputError, match="400,000,000 bytes of pixels in one piece"):
        images_of(path)
