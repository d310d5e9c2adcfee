import threading
from itertools import count, islice

import pytest

from yolo_trt_ros.io.bags.reader import read_ahead


def test_the_readers_error_comes_after_its_items():
    def damaged():
        yield from range(5)
        raise OSError("damaged")

    items = read_ahead(damaged())
    assert list(islice(items, 5)) == [0, 1, 2, 3, 4]
    with pytest.raises(OSError, match="damaged"):
        next(items)


def test_it_stays_a_few_ahead_and_closes_the_reader_on_its_own_thread():
    threads = []

    def endless():
        try:
            for number in count():
                threads.append(threading.current_thread())
                yield number
        finally:
            threads.append(threading.current_thread())

    items = read_ahead(endless(), 2)
    assert list(islice(items, 10)) == list(range(10))
    items.close()
    assert len(threads) == 10 + 2 + 1 and set(threads) == {threads[0]} != {
        threading.current_thread()
    }
