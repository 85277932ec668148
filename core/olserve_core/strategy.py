"""How a selection is asked for. A model's recipe keeps it, so that validation can select again."""

from dataclasses import dataclass
from typing import Literal, get_args

from olserve_core.errors import InputError, listing
from olserve_core.limits import MAX_TOP

Method = Literal["forward", "backward", "stepwise", "best_subset", "all_subsets"]
Criterion = Literal["aic", "bic", "cp", "adj_r2", "cv", "boot"]
BOOT_RESAMPLES = 200


@dataclass(frozen=True)
class Strategy:
    """`max_size` counts coefficients, less the intercept. `top` and `time_limit` apply to exact searches."""

    method: Method
    criterion: Criterion = "aic"
    keep: tuple[str, ...] = ()
    max_size: int | None = None
    top: int = 1
    time_limit: float = 60

    def __post_init__(self) -> None:
        for name, known in (("method", get_args(Method)), ("criterion", get_args(Criterion))):
            if getattr(self, name) not in known:
                raise InputError("invalid_selection", f"{name} must be one of {listing(known, 10)}.")
        if not (1 <= self.top <= MAX_TOP and self.time_limit > 0 and (self.max_size or 0) >= 0):
            message = f"top must be from 1 to {MAX_TOP:,}, time_limit above 0, and max_size 0 or more."
            raise InputError("invalid_selection", message)
        if (self.criterion == "boot" and self.method != "all_subsets") or (
            self.criterion == "cv" and self.method == "best_subset"
        ):
            message = f"{self.method} cannot use the criterion {self.criterion}. Use the method all_subsets."
            raise InputError("invalid_selection", message)

    @property
    def is_exact(self) -> bool:
        return self.method in ("best_subset", "all_subsets")

    @property
    def needs_rows(self) -> bool:
        """Whether the criterion takes more than cross-products."""
        return self.criterion in ("cv", "boot")
