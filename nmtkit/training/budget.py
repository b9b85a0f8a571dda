"""Fitting a member's steps and validations into its budget."""

import math
import time
from dataclasses import dataclass

from nmtkit.storage.record import TrainingRecord

SEARCH_COST = 2.5  # Validating a token costs this many times as much as training on one.
INTERIM_FRACTION = 0.02  # This fraction of the budget goes to validations before the last.
MAX_VALIDATIONS = 10
FINAL_FRACTION = 0.2  # At most this fraction of a time budget is set aside for the last validation.
GRACE = 0.06  # The last validation may overrun the budget by this fraction before it is cut short.


@dataclass(frozen=True)
class BudgetClock:
    record: TrainingRecord
    clock_zero: float  # It is a time on `time.monotonic`.
    time_limit: float  # It is infinite if there is none, as is the next.
    step_limit: float
    tokens_per_step: float
    validation_tokens: int
    validations: int | None  # If it is None, there are as many as the budget affords.

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.clock_zero

    def progress(self) -> float:
        """Give the fraction of the budget that is spent. Of a time budget, only the part left for steps counts."""
        reserved = min(self.validation_seconds(), FINAL_FRACTION * self.time_limit)
        spent = self.record.step_seconds
        left = max(0.0, self.time_limit - reserved - self.elapsed)
        return max(self.record.progress, self.record.steps / self.step_limit, spent / (spent + left))

    def seconds_left(self) -> float:
        return self.record.step_seconds * max(0.0, 1 / self.record.progress - 1) + self.validation_seconds()

    def validation_seconds(self) -> float:
        """Give what the last one took, or a guess before there is one."""
        if self.record.validations:
            return self.record.validations[-1].seconds_taken
        return SEARCH_COST * self.validation_tokens / self.record.tokens_per_second

    def validation_due(self, progress_before: float) -> bool:
        """Whether to validate now: at even fractions of the budget. With no time limit the clock has no say."""
        fraction = max(
            self.validation_seconds() / self.time_limit,
            SEARCH_COST * self.validation_tokens / (self.step_limit * self.tokens_per_step),
            INTERIM_FRACTION / MAX_VALIDATIONS,
        )
        count = self.validations or min(MAX_VALIDATIONS, 1 + int(INTERIM_FRACTION / fraction))
        return int(self.record.progress * count) > int(progress_before * count)

    def final_validation_seconds(self) -> float:
        """Give the time that the last validation may take.

        Only a lone one is limited: samples could not be compared.
        """
        return math.inf if self.record.validations else (1 + GRACE) * self.time_limit - self.elapsed
