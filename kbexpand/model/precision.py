"""Half precision, where the hardware has it."""

import os

import torch


def half_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """A block whose matrix products run in bfloat16, unless KBEXPAND_PRECISION is float32.

    That is about three times as fast on a processor with bfloat16 instructions, and slower on any other.
    """
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else _cpu_has_bfloat16()
    enabled = wanted and native and os.environ.get("KBEXPAND_PRECISION") != "float32"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def _cpu_has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
