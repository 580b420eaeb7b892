"""A module whose tables come from data, so that their shapes are known only after `fit` or a load."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from watchtime.errors import InputError


class Fitted(nn.Module):
    """Holds the named buffers: empty at first, then filled by `_store` or by `load_state_dict`."""

    def __init__(self, *tables: str) -> None:
        super().__init__()
        self.fitted = False
        for name in tables:
            self.register_buffer(name, torch.empty(0))

    def _store(self, **tables: ArrayLike) -> None:
        for name, table in tables.items():
            array = np.array(table, order="C")
            dtype = torch.int64 if array.dtype.kind == "i" else torch.float32
            setattr(self, name, torch.tensor(array, dtype=dtype, device=self.get_buffer(name).device))
        self.fitted = True

    def _require_fit(self) -> None:
        if not self.fitted:
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(...) or load_state_dict(...) first.")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        saved = {name: state_dict[prefix + name] for name in self._buffers if prefix + name in state_dict}
        for name, table in saved.items():
            setattr(self, name, torch.empty_like(table, device=self.get_buffer(name).device))
        if len(saved) == len(self._buffers):
            self.fitted = any(table.numel() for table in saved.values())
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def move_only(table: Tensor) -> Tensor:
            # model.half() and its kin must not round the cut points.
            changed = fn(table)
            return changed if changed.dtype == table.dtype else table.to(changed.device)

        super()._apply(move_only, recurse)  # type: ignore[no-untyped-call]
        return self
