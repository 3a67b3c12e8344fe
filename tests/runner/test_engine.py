import cv2
from threadpoolctl import threadpool_info, threadpool_limits

from tqdist.runner.engine import start_engine
from tqdist.runner.request import Options


def pool_sizes(_=None):
    blas = (each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
    return max(blas), cv2.getNumThreads()


def test_libraries_keep_to_one_thread_during_a_run_and_only_then():
    with threadpool_limits(2):
        before = pool_sizes()
        with start_engine(Options(workers=2)) as engine:
            assert engine.run(pool_sizes, 16, is_one_tile=True) == (1, 1)
        assert pool_sizes() == before
