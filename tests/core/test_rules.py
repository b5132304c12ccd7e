"""The damping and the stop rules, apart from the loop."""

import pytest

from fmlm import _core


def damping_after(*outcomes):
    """The factor by which gains, or None for rejections, change the damping."""
    damping = _core.State().damping
    damping.value = 1.0
    for gain in outcomes:
        damping.rejected() if gain is None else damping.accepted(gain)
    return damping.value


@pytest.mark.parametrize(
    ("gain", "factor"), [(0, 2), (0.5, 1), (0.75, 0.875), (1, 1 / 3), (9, 1 / 3)]
)
def test_an_accepted_step_follows_nielsens_rule(gain, factor):
    assert damping_after(gain) == pytest.approx(factor)


def test_rejections_in_a_row_raise_the_damping_ever_faster():
    assert damping_after(None, None, None) == 2 * 4 * 8
    assert damping_after(None, None, 0.5, None) == 2 * 4 * 2


def test_the_damping_stays_positive():
    assert damping_after(*[1] * 1000) > 0


def test_each_rule_gives_its_value_and_threshold():
    assert _core.out_of_steps(6, 7) is None
    assert "max_iter=7" in _core.out_of_steps(7, 7).message
    assert _core.out_of_time(1.4, 1.5) is None
    assert "max_time=1.5" in _core.out_of_time(1.5, 1.5).message
    assert _core.goal_met(0.3, 0.25) is _core.goal_met(float("nan"), 0.25) is None
    assert "0.2, met goal=0.25" in _core.goal_met(0.2, 0.25).message


def test_progress_is_the_mean_over_a_whole_window():
    assert _core.progress_ended([0], 2, 0.1) is None
    assert _core.progress_ended([0.3, 0], 2, 0.1) is None
    assert _core.progress_ended([0, 0], 2, 0) is None
    assert "0.05 of itself each, below tol=0.1" in _core.progress_ended([9, 0.1, 0], 2, 0.1).message
