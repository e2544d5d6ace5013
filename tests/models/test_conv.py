import jax
import numpy as np
import pytest

from jslr.models import conv
from tests.helpers import assert_close


@pytest.mark.parametrize("form", ["shifted", "winograd"])
@pytest.mark.parametrize(
    ("inputs", "kernel", "strides"),
    [
        ((2, 11, 30, 64), (5, 1, 64, 72), (1, 1)),
        ((2, 1, 300, 64), (5, 1, 64, 64), (1, 1)),
        ((2, 8, 9, 6, 64), (3, 1, 1, 64, 64), (1, 1, 1)),
        ((4, 4, 13, 12, 64), (1, 3, 3, 64, 65), (1, 1, 1)),
        ((4, 4, 12, 12, 24), (3, 3, 3, 24, 64), (1, 1, 1)),
        ((1, 5, 9, 8, 40), (3, 3, 3, 40, 8), (2, 2, 2)),
        ((1, 6, 12, 11, 3), (5, 3, 3, 3, 8), (1, 2, 2)),
        ((2, 6, 21, 18, 3), (5, 7, 7, 3, 8), (1, 2, 2)),
        ((1, 7, 16, 19, 3), (7, 7, 7, 3, 16), (2, 2, 2)),
        ((1, 2, 16, 16, 3), (1, 7, 7, 3, 16), (1, 2, 2)),
        ((2, 9, 4, 3, 8), (7, 1, 1, 8, 16), (2, 1, 1)),
        ((1, 8, 3, 3, 8), (5, 1, 1, 8, 16), (4, 1, 1)),
        ((1, 3, 5, 5, 8), (1, 1, 1, 8, 16), (2, 2, 2)),
    ],
)
def test_forms_agree_with_xla_in_value_and_gradients(form, inputs, kernel, strides):
    rng = np.random.default_rng(0)
    operands = [rng.normal(size=shape).astype(np.float32) for shape in (inputs, kernel)]

    def with_gradients(name, x, kernel):
        y, pullback = jax.vjp(lambda *pair: conv.FORMS[name](*pair, strides), x, kernel)
        return y, *pullback(jax.numpy.sin(jax.numpy.arange(y.size)).reshape(y.shape))

    got, want = (
        jax.jit(with_gradients, static_argnums=0)(name, *operands) for name in (form, "native")
    )
    for pair in zip(got, want, strict=True):
        assert_close(*pair, 3e-5)
