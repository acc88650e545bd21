"""Random operators, by their distributions. Each bound is about five standard errors."""

import math

import numpy as np

from bundle import FP32, Bundle, floats, parse

COUNT = 40_000


def distance(samples, cumulative):
    """Kolmogorov and Smirnov's."""
    return np.abs(cumulative(np.sort(samples.ravel())) - np.arange(samples.size) / samples.size).max()


def test_distributions(eaves):
    bundle = Bundle(17)
    like = bundle.feed(np.full((200, 200), 0.3, np.float32))
    uniform = bundle.add("RandomUniform", shape=[COUNT], low=-1.0, high=3.0)
    twins = [bundle.add("RandomUniformLike", like) for _ in range(2)]
    seeded = [bundle.add("RandomNormal", shape=[COUNT], mean=1.0, scale=2.0, seed=seed) for seed in [1.0, 1.0, 2.0]]
    coins = bundle.add("Bernoulli", like)
    classes = bundle.add("Multinomial", bundle.feed(np.log(floats(2, 1, 5, 2))[None]), sample_size=COUNT)
    dropped, mask = bundle.add("Dropout", like, np.float32(0.25), bundle.feed(np.array(True)), outputs=2)
    drawn = eaves.run(bundle.model(), bundle.inputs, *FP32)

    bound = 2.5 / math.sqrt(COUNT)
    assert distance(drawn[uniform], lambda x: (x + 1) / 4) < bound
    assert distance(drawn[seeded[0]], np.vectorize(lambda x: (1 + math.erf((x - 1) / math.sqrt(8))) / 2)) < bound
    assert np.array_equal(drawn[seeded[0]], drawn[seeded[1]])
    independent = [drawn[name].ravel() for name in [uniform, *twins, *seeded[1:]]] + [np.roll(drawn[uniform], 1)]
    assert np.abs(np.corrcoef(independent) - np.eye(6)).max() < 2 * bound
    assert set(np.unique(drawn[coins])) == {0, 1}
    assert abs(drawn[coins].mean() - 0.3) < bound
    assert np.abs(np.bincount(drawn[classes].ravel()) / COUNT - [0.2, 0.1, 0.5, 0.2]).max() < bound
    assert abs(drawn[mask].mean() - 0.75) < bound
    assert np.allclose(drawn[dropped], drawn[mask] * 0.4)


def test_each_iteration_draws_anew_and_a_loop_may_stop_by_chance(eaves):
    model = parse("""g (int64 trips) => (float[n,m,2] draws, float[k] last) <bool yes = {1}, float most = {0.9}> {
        draws = Loop(trips, yes) <body = a (int64 i, bool c) => (bool c, float[m,2] row) {
            row = Loop(trips, yes) <body = b (int64 j, bool d) => (bool d, float[2] pair) {
                pair = RandomUniform<shape = [2], seed = 3.0>()
            }>
        }>
        last = Loop("", yes) <body = e (int64 l, bool f) => (bool again, float draw) {
            draw = RandomUniformLike(most)
            again = Less(draw, most)
        }>
    }""")
    drawn = eaves.run(model, {"trips": np.array(20)}, *FP32)
    assert distance(drawn["draws"], lambda x: x) < 2.5 / math.sqrt(800)
    assert len(np.unique(drawn["draws"])) > 795
    assert (drawn["last"][:-1] < 0.9).all() and drawn["last"][-1] >= 0.9


def test_only_a_seed_makes_runs_repeat(eaves):
    bundle = Bundle(17)
    fresh, seeded = bundle.add("RandomNormal", shape=[9]), bundle.add("RandomNormal", shape=[9], seed=1.0)
    bundle.add("Neg", bundle.input(1))
    engine = eaves.build(bundle.model(), *FP32)
    first, second = (eaves.run(engine, bundle.inputs) for _ in range(2))
    assert (first[fresh] != second[fresh]).all()
    assert (first[seeded] == second[seeded]).all()


def test_a_size_may_be_drawn(eaves):
    model = parse("""g (float[64] x) => (float[n] y, int64[1] end) <int64[1] start = {0}> {
        drawn = RandomUniform<shape = [1], low = 1.0, high = 64.0>()
        end = Cast<to = 7>(drawn)
        y = Slice(x, start, end)
    }""")
    x = np.arange(64, dtype=np.float32)
    drawn = eaves.run(model, {"x": x}, *FP32)
    assert np.array_equal(drawn["y"], x[: drawn["end"][0]])
