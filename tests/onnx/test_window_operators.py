import itertools

import pytest

from bundle import Bundle, Free

AUTO_PADS = ["SAME_UPPER", "SAME_LOWER", "VALID"]


def spatial(bundle, rank, low, high):
    return bundle.random.integers(low, high + 1, rank).tolist()


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(eaves, rank):
    bundle = Bundle(17)
    x = bundle.input(2, 6, *[9, 8, 7][:rank])
    for group, outputs in [(1, 5), (2, 4), (6, 12)]:
        weights = bundle.weights(outputs, 6 // group, *spatial(bundle, rank, 1, 3))
        strides = spatial(bundle, rank, 1, 3)
        window = {"pads": spatial(bundle, 2 * rank, 0, 2), "dilations": spatial(bundle, rank, 1, 2)}
        bundle.add("Conv", x, weights, bundle.weights(outputs), group=group, strides=strides, **window)
        for auto_pad in AUTO_PADS:
            bundle.add("Conv", x, weights, group=group, strides=strides, auto_pad=auto_pad)
    bundle.add("Conv", x, bundle.input(3, 6, *[2] * rank), bundle.input(3))
    bundle.check(eaves)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_convolutions(eaves, rank):
    bundle = Bundle(17)
    sizes = [5, 4, 3][:rank]
    x = bundle.input(2, 4, *sizes)
    for group in [1, 2]:
        weights = bundle.weights(4, 3, *[3, 4, 3][:rank])

        def add(*bias, group=group, weights=weights, **attributes):
            bundle.add("ConvTranspose", x, weights, *bias, group=group, strides=[2] * rank, **attributes)

        add(bundle.weights(3 * group), pads=spatial(bundle, 2 * rank, 0, 2), dilations=spatial(bundle, rank, 1, 2))
        add(bundle.weights(3 * group), output_padding=[1] * rank)
        add(output_padding=[1] * rank, pads=[1] * 2 * rank)
        for auto_pad in AUTO_PADS:
            add(auto_pad=auto_pad)
        for extra in [-1, 0, 2]:
            add(output_shape=[2 * size + extra for size in sizes])
    bundle.check(eaves)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(eaves, rank):
    bundle = Bundle(22)
    x = bundle.input(2, 3, *[10, 7, 8][:rank])
    kinds = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {"p": 3})]
    for (op, own), ceil_mode in itertools.product(kinds, [0, 1]):
        window = {"kernel_shape": spatial(bundle, rank, 2, 3), "strides": spatial(bundle, rank, 1, 2), **own}
        bundle.add(op, x, ceil_mode=ceil_mode, pads=spatial(bundle, 2 * rank, 0, 1), **window)
        bundle.add(op, x, ceil_mode=ceil_mode, dilations=[2] * rank, **window)
        bundle.add(op, x, auto_pad=AUTO_PADS[ceil_mode], **window)
    for op in ["GlobalAveragePool", "GlobalMaxPool"]:
        bundle.add(op, x)
    bundle.check(eaves)


def test_padding_that_depends_on_free_sizes(eaves):
    bundle = Bundle(22)
    x = bundle.input(Free("n", 2), 3, Free("h", 9), Free("w", 12))
    for auto_pad in AUTO_PADS:
        bundle.add("Conv", x, bundle.weights(4, 3, 3, 4), strides=[2, 3], auto_pad=auto_pad)
        bundle.add("ConvTranspose", x, bundle.weights(3, 2, 3, 4), strides=[2, 3], auto_pad=auto_pad)
        bundle.add("AveragePool", x, kernel_shape=[3, 2], strides=[2, 2], auto_pad=auto_pad)
    bundle.add("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1)
    bundle.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1)
    bundle.add("GlobalAveragePool", x)
    bundle.check_symbolically(eaves)
