"""Every pair is read in a window that holds it, and small pairs in a close one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from relatum.scene.boxes import sides, union
from relatum.scene.windows import MOST_WINDOWS, plan_windows


def random_boxes(seed, count, largest):
    rng = np.random.default_rng(seed)
    low = rng.uniform(0, 0.99, (count, 2))
    return np.hstack([low, (low + rng.uniform(0.002, largest, (count, 2))).clip(0, 1)])


@given(
    st.integers(0, 999),
    st.integers(2, 120),
    st.sampled_from([0.02, 0.1, 0.6]),
    st.sampled_from([(4000, 3000), (600, 5000), (300, 200)]),
)
def test_windows_hold_their_pairs_in_any_order_of_the_boxes(seed, count, largest, size):
    xyxy = random_boxes(seed, count, largest)
    windows, window_of = plan_windows(xyxy, size, size)
    own, unions = windows[window_of], union(xyxy[:, None], xyxy)
    assert len(windows) <= MOST_WINDOWS + 1
    assert (own[..., :2] <= unions[..., :2] + 1e-5).all()
    assert (own[..., 2:] >= unions[..., 2:] - 1e-5).all()
    others, other_of = plan_windows(xyxy[::-1], size, size)
    assert np.array_equal(others[other_of][::-1, ::-1], own)


def test_a_small_pair_gets_a_square_window_only_if_the_photo_has_pixels_to_spare():
    xyxy = np.array([[0.5, 0.5, 0.55, 0.6], [0.52, 0.55, 0.6, 0.65]])
    windows, window_of = plan_windows(xyxy, (4000, 2000), (4000, 2000))
    assert np.allclose(sides(windows[window_of[0, 1]]) * (4000, 2000), 500)
    assert plan_windows(xyxy, (4000, 2000), (200, 100))[1][0, 1] == 0
