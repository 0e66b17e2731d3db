"""The one choice of where the transformers run: a GPU that this torch can use, or else the CPU."""

import logging
import os

import torch

log = logging.getLogger(__name__)

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
"""In a process's environment, this keeps torch and FAISS off every GPU."""


def best_device() -> torch.device:
    """Apple silicon counts as a CPU, and so does a card that this build of torch has no kernels for."""
    if NO_GPU.items() <= os.environ.items() or not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        device = torch.device("cuda", torch.cuda.current_device())
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        log.warning("Using the CPU, since torch cannot use the GPU: %s", str(error).partition("\n")[0])
        return torch.device("cpu")
    return device
