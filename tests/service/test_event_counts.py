"""Which times the chart of events leaves out."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from whyldr.service.inspection.event_counts import MAX_OUTLIER_SHARE, find_inlier_range

START_TIME, DAY = 1_704_067_200, 86_400


@given(st.integers(10, 500), st.lists(st.sampled_from([0, 4_000_000_000]), unique=True))
def test_misdated_events_do_not_widen_the_range(day_count, outliers):
    times = START_TIME + DAY * np.arange(day_count)
    assert find_inlier_range(np.sort([*times, *outliers])) == (times[0], times[-1])


@given(st.lists(st.integers(-(2**33), 2**33), min_size=1, max_size=300))
def test_range_leaves_out_few_events(values):
    times = np.sort(values)
    first, last = find_inlier_range(times)
    assert max((times < first).sum(), (times > last).sum()) <= MAX_OUTLIER_SHARE * len(times) + 1
