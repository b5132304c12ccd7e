from collections.abc import Callable
from enum import Enum
from typing import Self

class Team:
    def __init__(self, size: int) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class StepControl:
    value: float

class Damping(StepControl):
    def __init__(self, value: float, maximum: float) -> None: ...

class State:
    rejected_steps: int
    losses: list[float]
    dampings: list[float]
    relative_decreases: list[float]
    linearize_time: float
    solve_time: float
    trial_time: float

class Reason(Enum):
    converged = 0
    goal = 1
    stalled = 2
    max_iter = 3
    max_time = 4
    callback = 5
    early_stopping = 6
    interrupted = 7

class Stop:
    reason: Reason
    message: str
    def __init__(self, reason: Reason, message: str, /) -> None: ...

def asked_to_stop() -> Stop: ...
def out_of_steps(steps: int, max_iter: int, /) -> Stop | None: ...
def out_of_time(seconds: float, max_time: float, /) -> Stop | None: ...
def goal_met(error: float, goal: float, /) -> Stop | None: ...
def progress_ended(
    decreases: list[float], window: int, tolerance: float, leniency: float, /
) -> Stop | None: ...
def leniency_for(unexplained: float, /) -> float: ...

class Problem:
    def linearize(self) -> float: ...

def minimize(
    problem: Problem,
    control: StepControl,
    state: State,
    max_iter: int,
    max_time: float,
    spent: float,
    tolerance: float,
    window: int,
    callback: Callable[[], bool] | None,
) -> Stop: ...
