"""The main job through `tdlab.train`, beside tuned JAX on the same core: python benchmarks/learning.py

Needs `jax`. Name some of speed, cores, start and memory to run only those.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

import tdlab

Q_LEARNING, SARSA = tdlab.QLearning(alpha=0.5, epsilon=0.1), tdlab.Sarsa(alpha=0.5, epsilon=0)
WORK = {
    "cliff": ("CliffWalking-v1", Q_LEARNING),
    "taxi": ("Taxi-v4", Q_LEARNING),
    "car": ("mountain-car", SARSA),
}
README_COMMAND = "compare cliff sarsa q-learning --plot cliff.png"


@contextlib.contextmanager
def one_core():
    process = psutil.Process()
    if not hasattr(process, "cpu_affinity"):  # macOS cannot pin.
        yield
        return
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    try:
        yield
    finally:
        process.cpu_affinity(cores)


def rate(work, runs, steps, workers=1):
    """Steps per second of the whole call, the median of three."""
    problem, agent = WORK[work]
    tdlab.train(problem, agent, steps=1)
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        result = tdlab.train(problem, agent, steps=steps, runs=runs, workers=workers, progress=False)
        rates.append(result.steps / (time.perf_counter() - start))
    return median(rates)


def speed():
    print("Millions of steps per second on one core. JAX's is the best of its batch sizes.")
    for work in WORK:
        with one_core():
            peer = Path(__file__).with_name("jax_learners.py")
            jax = json.loads(subprocess.check_output([sys.executable, peer, work]))
            steps = 50_000 if work == "car" else 100_000
            many, single = rate(work, 256, steps), rate(work, 1, 20 * steps)
        best = max(jax.values())
        print(
            f"  {work:5}  256 runs: {many / 1e6:5.1f} against {best / 1e6:4.1f} ({many / best:.2f}x)"
            f"   one run: {single / 1e6:4.1f} against {jax['1'] / 1e6:4.1f} ({single / jax['1']:.2f}x)"
        )


def cores():
    print("Two cores against one")
    for work in WORK:
        one, two = (rate(work, 512, 50_000 if work == "car" else 100_000, workers) for workers in (1, 2))
        print(f"  {work:5}  {two / one:.2f}x")


def start():
    print("Seconds for a whole command")
    with tempfile.TemporaryDirectory() as folder:

        def seconds(command):
            began = time.perf_counter()
            environment = os.environ | {"TDLAB_CACHE": folder}
            arguments = [sys.executable, "-m", "tdlab", *command.split()]
            subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - began

        print(f"  {README_COMMAND}: first {seconds(README_COMMAND):.1f}", end="")
        print(f", then {median(seconds(README_COMMAND) for _ in range(3)):.2f}")
        print(f"  --help: {median(seconds('--help') for _ in range(3)):.2f}")


def memory():
    print("Peak memory beyond the weights and curves that are returned")
    for call in [
        "'Taxi-v4', tdlab.QLearning(), episodes=300, runs=20_000",
        "'cliff', tdlab.QLearning(), steps=200_000, runs=4_000",
        "'mountain-car', tdlab.Sarsa(n=8), steps=2_000, runs=30_000",
    ]:
        script = (
            f"import tdlab; r = tdlab.train({call}); "
            "print(sum(a.nbytes for a in (r.weights, r.returns, r.lengths, r.truncated)) "
            "+ 8 * r.runs * len(r.bin_ends) * (r.budget.unit == 'steps'))"
        )
        child, peak = psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE), 0
        while child.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.002)
        returned = int(child.stdout.read())
        print(f"  train({call}): {returned / 1e6:,.0f} MB + {(peak - returned) / 1e6:,.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed", "cores", "start", "memory"]:
        {"speed": speed, "cores": cores, "start": start, "memory": memory}[name]()
