import time
from itertools import count, islice

import pytest

from fedvib.ahead import MOST_AHEAD, map_ahead


def test_results_keep_their_order_when_later_ones_finish_first():
    assert list(map_ahead(lambda n: time.sleep(0.01 * (n % 2 == 0)) or -n, range(9))) == [
        -n for n in range(9)
    ]


def test_it_reads_only_a_little_ahead():
    items = count()
    assert list(islice(map_ahead(abs, items), 5)) == [0, 1, 2, 3, 4]
    assert next(items) == 5 + MOST_AHEAD


def test_all_that_was_read_before_an_error_is_given():
    given = []
    with pytest.raises(ValueError, match="cut"):
        given.extend(map_ahead(abs, map(int, [*"0123456", "cut"])))
    assert given == list(range(7))


def test_an_error_in_the_work_is_raised_in_its_turn():
    given = []
    with pytest.raises(ValueError, match="bad"):
        given.extend(map_ahead(int, ["0", "1", "bad", *"3456789"]))
    assert given == [0, 1]
