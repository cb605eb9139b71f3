"""Student's t against SciPy."""

import numpy as np
import pytest
from scipy import stats

from purelr.stats.distributions import compute_t_critical_value, compute_t_p_value

DEGREES_OF_FREEDOM = [1, 1.0001, 1.37, 2, 2.5, 5, 17.3, 99, 1234.5, 1e5]


@pytest.mark.parametrize("df", DEGREES_OF_FREEDOM)
def test_t_p_value_and_critical_value_match_scipy(df):
    for t in [1e-12, 1e-3, *np.linspace(0.1, 6, 60), 10, 30, 1e3, 1e12]:
        expected = 2 * stats.t.sf(t, df)
        assert compute_t_p_value(-t, df) == pytest.approx(expected, rel=1e-9, abs=1e-300)
    assert compute_t_critical_value(df) == pytest.approx(stats.t.ppf(0.975, df), rel=1e-9)
