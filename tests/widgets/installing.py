import shutil
from pathlib import Path


def install_lab_kernels(site):
    """Leave in `site` what `pip install --target` would, with no network and no build."""
    (metadata := site / "lab_kernels-1.0.dist-info").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("outside_package.py"), site / "lab_kernels.py")
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-kernels\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[cellsieve.kernels]\nquantiles = lab_kernels:Quantiles\nslow = lab_kernels:Slow\n"
    )
    return site
