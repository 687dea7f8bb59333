import zlib

from hypothesis import given
from hypothesis import strategies as st

from cellsieve.matrix.checksums import Crc


@given(st.binary(), st.binary(), st.integers(0, 5000))
def test_two_checksums_add_up_to_that_of_the_whole(first, second, repeats):
    second *= repeats
    whole = Crc(zlib.crc32(first), len(first)) + Crc(zlib.crc32(second), len(second))
    assert whole == Crc(zlib.crc32(first + second), len(first + second))
