"""DQN on CartPole-v1 beside Stable-Baselines3, on one core: python benchmarks/dqn.py [speed] [learning]

Both have 64 × 64 units, minibatches of 32, an update every 4 steps, and tdlab's other defaults where
Stable-Baselines3 has the setting. --peer names a Python that has stable-baselines3, if this one does not.
"""

import argparse
import json
import subprocess
import sys
import time

import gymnasium
import numpy as np

PROBLEM, STRETCHES = "CartPole-v1", 4


def train_peer(steps, seed):
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        PROBLEM,
        learning_rate=lambda left: np.interp((1 - left) * steps, [0, 150_000], [2e-3, 5e-5]),
        buffer_size=50_000,
        learning_starts=1000,
        batch_size=32,
        train_freq=4,
        target_update_interval=500,
        exploration_fraction=10_000 / steps,
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(steps)
    seconds = time.perf_counter() - start
    return seconds, model.get_env().envs[0].get_episode_rewards()


def peer(python, steps, seed):
    return json.loads(subprocess.check_output([python, __file__, "--train-peer", str(steps), str(seed)]))


def speed(options):
    import tdlab

    def rate(problem, steps, **settings):
        tdlab.train(problem, tdlab.DQN(**settings), steps=1)
        start = time.perf_counter()
        tdlab.train(problem, tdlab.DQN(**settings), steps=steps, workers=1, progress=False)
        return steps / (time.perf_counter() - start)

    steps = 20_000
    theirs = steps / peer(options.peer, steps, 0)[0]
    print(f"Steps per second. Stable-Baselines3: {theirs:,.0f}")
    for label, ours in {
        "tdlab": rate(PROBLEM, steps),
        "tdlab, without the double estimator, as the peer": rate(PROBLEM, steps, double=False),
        "tdlab, stepping Gymnasium's own environment": rate(
            gymnasium.Wrapper(gymnasium.make(PROBLEM)), steps
        ),
    }.items():
        print(f"  {label}: {ours:,.0f} ({ours / theirs:.0f}x)")


def by_stretch(returns, steps):
    """The mean return of the episodes that end in each stretch of steps. CartPole pays 1 a step."""
    returns = np.array(returns)[~np.isnan(returns)]
    stretch = (returns.cumsum() - 1) * STRETCHES // steps
    return [returns[stretch == k].mean() for k in range(STRETCHES)]


def learning(options):
    import tdlab

    steps, seeds = options.steps, range(options.seeds)
    print(
        f"Return while learning, in each {steps // STRETCHES:,} steps: median (least, most) of {len(seeds)} seeds"
    )
    for label, runs in {
        "tdlab": tdlab.train(PROBLEM, tdlab.DQN(), steps=steps, runs=len(seeds)).returns,
        "Stable-Baselines3": [peer(options.peer, steps, seed)[1] for seed in seeds],
    }.items():
        curves = np.array([by_stretch(returns, steps) for returns in runs])
        print(f"  {label:18}", *(f"{np.median(c):4.0f} ({c.min():.0f}, {c.max():.0f})" for c in curves.T))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "learning"])
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--steps", type=int, default=80_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--train-peer", nargs=2, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train_peer:
        print(json.dumps(train_peer(*options.train_peer)))
    else:
        for part in options.parts:
            {"speed": speed, "learning": learning}[part](options)
