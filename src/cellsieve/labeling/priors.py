"""What the default model assumes before it sees the data.

The manual's page on the method has the equations, and this table with each reason.
"""

import numpy as np

# 1. Features.
#: The most cells that a fit learns from and tests. All are scored and counted.
MAX_CELLS = 250_000
#: Past this many times the other arm, and past `MIN_CAPPED`, an arm's cells add nothing.
MAX_IMBALANCE, MIN_CAPPED = 4, 3000
#: At the median depth, counts are about linear below this and logarithmic above.
PSEUDOCOUNT = 4.0
#: A gene must be detected in this many cells.
MIN_DETECTED = 3
#: Added to each gene's variance, as a share of the genes' mean, so that scarce genes count less.
VARIANCE_FLOOR = 0.2
#: A gene is variable from this many standard deviations above the mean–variance trend.
VARIABLE_Z = 2.0

# 2. Candidates.
#: Components of all genes, for each doubling of the cells; and of the variable genes.
COMPONENTS_PER_DOUBLING, VARIABLE_COMPONENTS = 3, 16
#: The components' iteration stops at a gain in variance of this many times √(genes / cells).
MIN_GAIN = 0.02
#: The candidates that all cell types learn together, and from how many cells.
N_SHARED, SHARED_CELLS = 8, 8000
#: From this many levels with the same controls, batches of so many case cells learn together.
SCREEN_LEVELS, BATCH_CELLS = 20, 4000
#: A batch is thinned to one depth, so its levels' depths are within this ratio.
BATCH_DEPTHS = 1.25
#: Principal axes of the pseudobulk.
SAMPLE_AXES = 3
#: A candidate is refined on its top `TAIL_CELLS`·√n cells, about the fewest that can be learnt.
TAIL_CELLS = 2.5
#: Rounds of refining, without the labels and with them.
ROUNDS = 2
#: The slope of a soft cut, per standard deviation.
STEEPNESS = 2.5
#: The log prior odds against a gene being part of a state.
GENE_LOG_ODDS = 5.0

# 3. The test.
#: Where tails begin, in robust standard deviations.
TAILS = np.array([2, 4, 8, 16], np.float32)
#: What differs: a gained upper tail, another change of a tail, a gene, an axis, or own states.
WEIGHTS = np.array([0.69, 0.05, 0.16, 0.07, 0.03])
#: In an interaction, the further weight of a rise and of a fall in what the condition changes.
HEREDITY = np.array([1.5, 0.5])
#: So many cells of any sample lie out together by chance; healthy samples' own shares vary so much.
OWN_CELLS, OWN_SD = 2, 0.03
#: A feature's variance is averaged with that of its kind, which counts as this many samples.
TAIL_DOF, GENE_DOF = 24, 8
#: The genes' τ² is at most this many times that between nearest samples: the rest may be effect.
NEAREST = 2
#: Real donors are not normal, so a p-value by rotation is multiplied by this.
ROTATION = 2
#: The variance of an effect, in squared standard errors.
EFFECT = 30
#: The pseudobulk of this many genes is tested for each degree of freedom, within these bounds.
GENES_PER_DOF, N_GENES = 10, (100, 1000)

# 4. Scores.
#: Distinct candidates that are refined with the labels, and folds of cross-validation.
N_REFINED, N_FOLDS = 3, 8
#: Scores that are more alike than this are one.
MAX_CORRELATION = 0.6
#: A component counts by half where its squared t is this.
SHRINK = 2.0

# 5. The mixture.
#: The means and standard deviations that a state may have, in standard deviations of the controls.
STATES = np.array([(m, 1 + k * m) for m in np.geomspace(0.7, 13, 14) for k in (0, 0.2, 0.5)])
#: Affected cells score above this. Below it they cannot be told from controls.
LOWEST = 1.0
#: The spread of the arcsine root of a state's share between samples, where it varies.
SHARE_SD = 0.12
#: The least variance of samples' offsets, and the degrees of freedom of their t distribution.
MIN_OFFSET_VARIANCE, OFFSET_DOF = 0.005, 4
#: No model is exact, so all case cells together count for at most this many.
MAX_EFFECTIVE_CELLS = 3000
#: No cell is labelled whose probability is lower.
MIN_PROBABILITY = 0.35
#: Scores compete by log gain + FAVOR·(their tails' log Bayes factor, up to SURE, − log share).
FAVOR, SURE = 0.3, 8
#: The log Bayes factors from which a further or lost tail counts, and a further state's mixture.
SHOWN, FURTHER_GAIN = 2, 10
#: Several states replace one if they have this share of its gain.
SPLIT = 0.8
#: The most states, and the largest share of the controls that can be a lost one.
MAX_STATES, MAX_LOST = 3, 0.7
#: The most genes of a state's signature; and from what cosine two cell types' states are one.
SIGNATURE_GENES, SHARED_COSINE = 100, 0.4
#: In a trend, a shift of whole samples counts from this squared t.
SURE_SHIFT = 9
#: The interval's upper end is raised by this many times the mean of P·(1 − P).
UNSEEN = 2
