"""The choices of `hidden`'s options, for Python, the command line and the panel.

Each maps a value to its name in a form. The first is the default.
"""

CHOICES: dict[str, dict[str, str]] = {
    "reduce": {"pca": "Principal components", "nmf": "Non-negative factors"},
    "n_pcs": {
        "auto": "As many as help",
        "de": "The paper’s scan: most marker genes",
        "ks": "The paper’s scan: best separated scores",
    },
    "classifier": {
        "auto": "The method’s own",
        "logistic": "Logistic regression",
        "svm": "Support vector machine",
    },
    "binarize": {
        "calibrated": "Estimate the affected share",
        "kmeans": "The paper’s k-means",
        "gmm": "The paper’s Gaussian mixture",
    },
    "call": {"significant": "Only where an effect is shown", "always": "Always"},
    "fit": {
        "per_level": "Each case level against the controls",
        "pooled": "All case levels together",
        "per_sample": "One case sample at a time",
    },
}
