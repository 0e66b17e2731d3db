"""The precision of matrix products: KBEXPAND_PRECISION, or else the fastest that the hardware has."""

import os

import torch

from kbexpand.records.errors import InputError

_NARROWEST_FOR_INT8 = 384
"""In narrower layers, rounding the inputs costs about what the faster product saves, or more."""


def precision() -> str:
    """Return the precision that the environment asks for, or an empty string."""
    name = os.environ.get("KBEXPAND_PRECISION", "").strip().lower()
    if name not in ("", "float32", "int8"):
        raise InputError(f"KBEXPAND_PRECISION is {name!r}. Set it to float32 or int8, or leave it unset.")
    return name


def half_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """A block whose matrix products run in bfloat16, unless KBEXPAND_PRECISION is float32.

    That is about three times as fast on a processor with bfloat16 instructions, and slower on any other.
    """
    enabled = wanted and has_bfloat16(device) and precision() != "float32"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether a device multiplies in bfloat16 natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def wants_int8(device: torch.device, width: int) -> bool:
    """Its kernels are x86's."""
    if device.type != "cpu" or not torch.cpu.get_capabilities().get("avx2"):
        return False
    return precision() == "int8" if precision() else width >= _NARROWEST_FOR_INT8
