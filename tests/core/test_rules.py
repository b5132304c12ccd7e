"""The stop rules, apart from the loop."""

from fmlm import _core


def test_each_rule_gives_its_value_and_threshold():
    assert _core.out_of_steps(6, 7) is None
    assert "max_iter=7" in _core.out_of_steps(7, 7).message
    assert _core.out_of_time(1.4, 1.5) is None
    assert "max_time=1.5" in _core.out_of_time(1.5, 1.5).message
    assert _core.goal_met(0.3, 0.25) is _core.goal_met(float("nan"), 0.25) is None
    assert "0.2, met goal=0.25" in _core.goal_met(0.2, 0.25).message


def test_progress_is_the_mean_over_a_whole_window():
    assert _core.progress_ended([0], 2, 0.1, 1) is None
    assert _core.progress_ended([0.3, 0], 2, 0.1, 1) is None
    assert _core.progress_ended([0, 0], 2, 0, 9) is None
    assert (
        "0.05 of itself each, below tol=0.1" in _core.progress_ended([9, 0.1, 0], 2, 0.1, 1).message
    )


def test_an_eased_tolerance_is_named_as_such():
    assert (
        "below 0.1, to which tol=0.01 is eased" in _core.progress_ended([0.05], 1, 0.01, 10).message
    )
