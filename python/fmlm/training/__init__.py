"""From rows to weights: the task, its start, the joint and averaged steps, and the posterior."""
