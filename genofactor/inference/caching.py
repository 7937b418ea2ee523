"""Keeping a posterior's answers."""

from functools import cached_property
from typing import Any, TypeVar

import torch

Answer = TypeVar("Answer")


class cached_differentiable(cached_property[Answer]):
    """A ``cached_property`` that keeps a value found under ``no_grad`` apart, so a later loss has its gradient."""

    def __get__(self, instance: Any, owner: type | None = None) -> Answer:  # type: ignore[override]
        if instance is None or torch.is_grad_enabled():
            return super().__get__(instance, owner)
        detached: dict[str | None, Answer] = vars(instance).setdefault("_detached", {})
        if self.attrname not in detached:
            detached[self.attrname] = self.func(instance)
        return detached[self.attrname]
