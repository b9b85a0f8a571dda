"""What a member's training has done so far."""

from pydantic import BaseModel


class Validation(BaseModel):
    step: int
    epoch: float
    seconds: float
    loss: float  # for each target token, with no label smoothing
    bleu: float
    lines: int
    total_lines: int | None = None  # of the validation set: more than `lines` if time ran out. Unknown before format 3.
    seconds_taken: float

    @property
    def coverage(self) -> str:
        """What must be said after a score that is of only some lines."""
        partial = self.lines < (self.total_lines or 0)
        return f" (on the {self.lines} of {self.total_lines} lines that there was time for)" if partial else ""


class Record(BaseModel):
    steps: int = 0
    target_tokens: int = 0
    seconds: float = 0  # of wall clock, over every run that worked on the member
    step_seconds: float = 0  # the part of them spent on training steps
    progress: float = 0  # the share of the budget spent
    validation_due: bool = False  # before the next step
    losses: list[tuple[int, float]] = []  # a step, and the training loss for each token about then
    validations: list[Validation] = []

    @property
    def best(self) -> Validation | None:
        return max(self.validations, key=lambda validation: (validation.bleu, -validation.loss), default=None)

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.step_seconds if self.step_seconds else 0.0
