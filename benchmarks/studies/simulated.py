"""Embeddings with a planted truth, for tests and benchmarks."""

from dataclasses import dataclass

import numpy as np

from cellsieve.results.design import Design


@dataclass(frozen=True)
class Study:
    embedding: np.ndarray
    design: Design
    affected: np.ndarray


def study(
    seed,
    *,
    samples=(6, 6),
    cells=150,
    fraction=0.0,
    shift=6.0,
    graded=False,
    donor_sd=0.15,
    size_sd=0.5,
    fraction_spread=None,
    tail_freedom=None,
    paired=False,
    direction="leading",
    n_components=20,
):
    """Simulate `samples` = (controls, cases) of about `cells` cells, which may also be two numbers.

    `shift` and `donor_sd` are in standard deviations of a cell. Donors vary most on the leading
    components. `fraction_spread` is the concentration of a Beta distribution of samples' fractions.
    `tail_freedom` gives cells and donors Student's t distributions. `graded` draws each affected
    cell's shift evenly from zero to `shift`.
    """
    rng = np.random.default_rng(seed)
    is_case = np.repeat([False, True], samples)
    typical = np.broadcast_to(cells, 2)[is_case.astype(int)]
    sizes = np.ceil(typical * rng.lognormal(-(size_sd**2) / 2, size_sd, len(is_case))).astype(int)
    sample = np.repeat(np.arange(len(sizes)), sizes)
    fading = np.arange(1, n_components + 1) ** -0.5

    def noise(n_rows):
        values = rng.normal(size=(n_rows, n_components))
        if tail_freedom:
            values /= np.sqrt(rng.chisquare(tail_freedom, (n_rows, 1)) / (tail_freedom - 2))
        return values

    offsets = 2 * donor_sd * fading * noise(len(sizes))
    donor = np.arange(len(sizes))
    if paired:
        donor[samples[0] :] -= samples[0]
        offsets = offsets[donor] + offsets / 3
    shares = np.full(len(sizes), fraction)
    if fraction_spread:
        shares = rng.beta(fraction * fraction_spread, (1 - fraction) * fraction_spread, len(sizes))
    affected = rng.random(len(sample)) < (shares * is_case)[sample]
    towards = rng.normal(size=n_components) * (fading**2 if direction == "leading" else 1)
    strength = affected * shift * (rng.random(len(sample)) if graded else 1)
    x = noise(len(sample)) + offsets[sample] + np.outer(strength, towards / np.linalg.norm(towards))
    x *= 1 + fading
    return Study(x.astype(np.float32), Design(is_case[sample], donor[sample]), affected)


def f1(called, truth):
    return 2 * (called & truth).sum() / (called.sum() + truth.sum())
