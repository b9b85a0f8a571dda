"""What a member's training has done so far."""

from pydantic import BaseModel


class Validation(BaseModel):
    step: int
    epoch: float
    seconds: float
    loss: float  # It is per target token, with no label smoothing.
    bleu: float
    lines: int
    # It is the validation set's size, which exceeds `lines` if time ran out. It is unknown before format 3.
    total_lines: int | None = None
    seconds_taken: float

    @property
    def coverage(self) -> str:
        """The words to add after a score that covers only some of the lines."""
        partial = self.lines < (self.total_lines or 0)
        return f" (on the {self.lines} of {self.total_lines} lines that there was time for)" if partial else ""


class TrainingRecord(BaseModel):
    steps: int = 0
    target_tokens: int = 0
    seconds: float = 0  # This is wall-clock time, over every run that worked on the member.
    step_seconds: float = 0  # This is the part of it spent on training steps.
    progress: float = 0  # This is the fraction of the budget that is spent.
    validation_due: bool = False  # If set, a validation comes before the next step.
    losses: list[tuple[int, float]] = []  # Each is a step, and the training loss per token about then.
    validations: list[Validation] = []

    @property
    def best(self) -> Validation | None:
        return max(self.validations, key=lambda validation: (validation.bleu, -validation.loss), default=None)

    @property
    def tokens_per_second(self) -> float:
        return self.target_tokens / self.step_seconds if self.step_seconds else 0.0
