"""The emulator finds the faults that it is trusted to find."""

import numpy as np
import pytest

FAULTY = {
    "no barrier": ("s[t] = t; a[t] = s[63 - t];", 1, "race"),
    "a warp's barrier for a block": ("s[t] = t; __syncwarp(); a[t] = s[63 - t];", 1, "race"),
    "a write after a read": ("a[t] = s[0]; if (t == 9) s[0] = 1;", 1, "race"),
    "two blocks add to one element": ("a[t] += 1;", 2, "race"),
    "a barrier in a branch": ("if (t < 9) __syncthreads();", 1, "never reach"),
}


def launch(emulator, body, blocks):
    head = 'extern "C" void f(int* a) { __shared__ int s[64]; const int t = threadIdx.x;'
    result = np.zeros(64, np.int32)
    emulator.load(f"{head} {body} }}", ["f"])["f"]((blocks,), (64,), (result.ctypes.data,))
    return result


@pytest.mark.parametrize("name", FAULTY)
def test_a_planted_fault_is_found(emulator, name):
    body, blocks, message = FAULTY[name]
    with pytest.raises(AssertionError, match=message):
        launch(emulator, body, blocks)


def test_barriers_and_atomics_make_it_right(emulator):
    result = launch(emulator, "s[t] = t; __syncthreads(); atomicAdd(a + t, s[63 - t]);", 2)
    np.testing.assert_array_equal(result, 2 * np.arange(64)[::-1])
