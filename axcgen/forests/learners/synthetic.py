"""Made-up rows near the real ones, for a teacher to label."""

import numpy as np

from axcgen.forests.learners.ranks import Ranks

_NEIGHBOURS = 20
_MOST_SEARCHED_VALUES = 500_000
_SWAP_SHARE = 0.35
_DIRECTIONS = 3
# Standard deviations: of a swapped row's noise in rank, at most; of a step along the difference of two
# neighbours; and of that step from one feature to the next.
_NOISE, _STEP, _WOBBLE = 0.08, 0.4, 0.15
_CHUNK_VALUES = 1 << 20


def rows_near(keys: np.ndarray, chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each starts from a row of `keys`, picked by `chances`.

    Half take some features from a neighbour, which suits features that vary alone. Half move along the
    differences between neighbours, which keeps related features in step.
    """
    from sklearn.neighbors import NearestNeighbors

    ranks = Ranks(keys)
    places = np.ascontiguousarray(ranks.of(keys))
    scaled = places / (places.std(axis=0) + 0.02)
    searched = rng.permutation(len(keys))[: max(_MOST_SEARCHED_VALUES // keys.shape[1], 2000)][:12_000]
    finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(searched)), algorithm="brute")
    neighbours = searched[finder.fit(scaled[searched]).kneighbors(scaled, return_distance=False)]

    def normal(rows: int, columns: int, spread: float) -> np.ndarray:
        return rng.standard_normal((rows, columns), np.float32) * np.float32(spread)

    def near(anchors: np.ndarray) -> np.ndarray:
        return places[neighbours[anchors, rng.integers(neighbours.shape[1], size=len(anchors))]]

    anchors, chunks = rng.choice(len(keys), count, p=chances / chances.sum()), []
    for chunk in np.array_split(anchors, -(-count * keys.shape[1] // _CHUNK_VALUES)):
        made = places[chunk]
        swapped, moved, width = made[::2], made[1::2], keys.shape[1]
        np.copyto(swapped, near(chunk[::2]), where=rng.random(swapped.shape, np.float32) < _SWAP_SHARE)
        swapped += normal(len(swapped), width, _NOISE) * rng.random((len(swapped), 1), np.float32)
        for _ in range(_DIRECTIONS):
            steps = normal(len(moved), 1, _STEP) + normal(len(moved), width, _WOBBLE)
            moved += steps * (near(chunk[1::2]) - near(chunk[1::2]))
        chunks.append(ranks.keys_at(made))
    return np.asfortranarray(np.concatenate(chunks))
