"""The choices of `hidden`'s options, for Python, the command line and the panel.

Each maps a value to its name in a form. The first is the default.
"""

CHOICES: dict[str, dict[str, str]] = {
    "reduce": {"pca": "Principal components", "nmf": "Non-negative factors"},
    "n_pcs": {
        "auto": "AUTO",
        "de": "DE",
        "ks": "KS",
    },
    "classifier": {"logistic": "Logistic regression", "svm": "Support vector machine"},
    "binarize": {"calibrated": "CAL", "kmeans": "KM", "gmm": "GM"},
    "call": {"significant": "Only where an effect is shown", "always": "Always"},
    "fit": {"per_level": "PL", "pooled": "PO", "per_sample": "PS"},
}
