from collections.abc import Callable
from typing import Self

class Team:
    def __init__(self, size: int) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class Damping:
    value: float
    maximum: float
    def accepted(self, gain: float) -> None: ...
    def rejected(self) -> None: ...

class State:
    damping: Damping
    rejected_steps: int
    losses: list[float]
    dampings: list[float]
    relative_decreases: list[float]
    linearize_time: float
    solve_time: float
    trial_time: float

class Stop:
    reason: str
    message: str
    def __init__(self, reason: str, message: str, /) -> None: ...

def out_of_steps(steps: int, max_iter: int, /) -> Stop | None: ...
def out_of_time(seconds: float, max_time: float, /) -> Stop | None: ...
def goal_met(error: float, goal: float, /) -> Stop | None: ...
def progress_ended(decreases: list[float], window: int, tolerance: float, /) -> Stop | None: ...

class Problem:
    def linearize(self) -> float: ...

def minimize(
    problem: Problem,
    state: State,
    max_iter: int,
    max_time: float,
    tolerance: float,
    window: int,
    callback: Callable[[], bool] | None,
) -> Stop: ...
