import pytest

from purelr.stats.distributions import compute_chi_squared_p_value, compute_normal_p_value


@pytest.mark.parametrize(
    "x, df, expected",  # from R's pchisq(x, df, lower.tail = FALSE)
    [
        (0, 2, 1),
        (1e-09, 1, 0.999974768674784),
        (3, 2, 0.22313016014843),
        (7.5, 5, 0.186029833602867),
        (200, 4, 3.75727673578104e-42),
        (1300, 7, 1.66327840254982e-276),
        (480, 499, 0.721757132132859),
        (2000, 400, 1.60654418034141e-210),
    ],
)
def test_chi_squared_p_value_far_in_tail_matches_r(x, df, expected):
    assert compute_chi_squared_p_value(x, df) == pytest.approx(expected, rel=1e-12, abs=0)


def test_chi_squared_p_value_with_one_df_equals_normal_p_value():
    expected = compute_normal_p_value(-30.0)
    assert compute_chi_squared_p_value(30.0**2, 1) == pytest.approx(expected, rel=1e-12, abs=0)
