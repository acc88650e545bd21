"""A loop that never ends can be cancelled, and leaves its engine usable."""

import _thread
import itertools
import threading

import numpy as np
import pytest

import eaves
from conftest import DEVICE
from small_models import parse

HALVING = parse("""(float x) => (float y) {
    go = Constant <value = bool {1}> ()
    y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool more, float half) {
        two = Constant <value = float {2}> ()
        half = Div(v, two)
        more = Greater(half, two)
    }>
}""")
ENDLESS, SHORT = {"x": np.array(np.inf, np.float32)}, {"x": np.array(24, np.float32)}


@pytest.fixture(scope="module", params=sorted({DEVICE, "cpu"}))
def engine(request):
    return eaves.build(HALVING, device=request.param, effort=0)


@pytest.mark.parametrize("through_context", [False, True])
def test_a_condition_ends_the_loop(engine, through_context):
    runner, questions = engine.create_context() if through_context else engine, itertools.count()
    with eaves.cancel_when(lambda: next(questions) == 2), pytest.raises(eaves.CancelledError):
        runner.run(ENDLESS)
    assert runner.run(SHORT)["y"] == 1.5


def test_another_thread_ends_the_loop(engine):
    stop = threading.Event()
    threading.Timer(0.05, stop.set).start()
    with eaves.cancel_when(stop.is_set), pytest.raises(eaves.CancelledError):
        engine.run(ENDLESS)
    assert engine.run(SHORT)["y"] == 1.5


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_ends_the_loop(engine):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        engine.run(ENDLESS)
    assert engine.run(SHORT)["y"] == 1.5
