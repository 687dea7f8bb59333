"""The memory that a process may use, in a container or a SLURM job."""

import subprocess
import sys

import psutil
import pytest

import cellsieve as cs
from cellsieve.compute import machine_memory, require_memory, resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

V2_JOB = "system.slice/slurmstepd.scope/job_7"
V1_JOB = "memory/slurm/uid_1000/job_7"
V1_NO_LIMIT = 9223372036854771712


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(own, files):
        for name, content in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        machine_memory.cache_clear()

    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    yield lay_out
    machine_memory.cache_clear()


@pytest.mark.parametrize(
    ("own", "files"),
    [
        pytest.param(
            f"0::/{V2_JOB}/step_0/user",
            {f"{V2_JOB}/memory.max": 10**9, f"{V2_JOB}/step_0/user/memory.max": "max"},
            id="SLURM, v2",
        ),
        pytest.param(
            "5:cpu,cpuacct:/\n4:memory:/slurm/uid_1000/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": V1_NO_LIMIT,
                f"{V1_JOB}/memory.limit_in_bytes": 2 * 10**9,
                f"{V1_JOB}/step_0/memory.limit_in_bytes": 10**9,
            },
            id="SLURM, v1",
        ),
        pytest.param("0::/", {"memory.max": 10**9}, id="container, v2"),
        pytest.param(
            "4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 10**9}, id="container, v1"
        ),
    ],
)
def test_work_past_the_cgroups_limit_is_refused(cgroups, own, files):
    cgroups(own, files)
    assert machine_memory() == 10**9
    with pytest.raises(cs.ResourceError, match=r"This needs 1\.1 GB"):
        require_memory(1.1e9, "This", "Do less.")


def test_another_jobs_limit_does_not_count(cgroups):
    cgroups("0::/user.slice", {f"{V2_JOB}/memory.max": 10**9, "user.slice/memory.max": "max"})
    assert machine_memory() == psutil.virtual_memory().total


def test_the_limit_that_dask_reads_counts_too():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_RSS, (10**9, 10**9));"
        "from cellsieve.compute import machine_memory; print(machine_memory())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 10**9
