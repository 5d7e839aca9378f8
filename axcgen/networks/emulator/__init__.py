"""The fast emulator. Every path gives the codes of the layers' NumPy definitions, bit for bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from axcgen.errors import require_extra
from axcgen.networks.design import Network
from axcgen.options import check_choice, core_count


def logits(network: Network, codes: np.ndarray, jobs: int | None = None, device: str = "cpu") -> np.ndarray:
    """Samples x classes. Memory in use doesn't grow with the number of samples."""
    check_choice("device", device, ("cpu", "cuda"))
    if device == "cuda":
        require_extra("gpu", "torch")
        from axcgen.networks.emulator.gpu import cuda_logits

        return cuda_logits(network, codes)
    from axcgen.networks.emulator import cpu

    scores = np.empty((len(codes), len(network.classes)), np.int32)
    size = cpu.batch_size(network)
    starts = range(0, len(codes), size)

    def run(start: int) -> None:
        scores[start : start + size] = cpu.logits(network, codes[start : start + size])

    threads = min(core_count(jobs), len(starts))
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, starts))
    else:
        list(map(run, starts))
    return scores
