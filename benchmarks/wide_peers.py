"""What a user would write by hand in place of tdlab, for wide.py."""

import io
import random

import numba
import numpy as np
from matplotlib.figure import Figure


@numba.njit
def q_learning(successors, rewards, ends, steps, runs):
    """Successors, (S, A, outcomes), are equally likely. It keeps no curves, and takes the first of tied actions."""
    S, A, outcomes = successors.shape
    tables = np.zeros((runs, S, A))
    for Q in tables:
        s = 0
        for _ in range(steps):
            a = int(np.random.random() * A) if np.random.random() < 0.1 else Q[s].argmax()
            after = successors[s, a, int(np.random.random() * outcomes)]
            Q[s, a] += 0.1 * (rewards[s, a] + (0.0 if ends else 0.9 * Q[after].max()) - Q[s, a])
            s = int(np.random.random() * S) if ends else after
    return tables


def python_q_learning(states):
    Q, s = [[0.0] * 4 for _ in range(48)], 0
    for after in states:
        a = random.randrange(4) if random.random() < 0.1 else Q[s].index(max(Q[s]))
        Q[s][a] += 0.1 * (-1.0 + 0.9 * max(Q[after]) - Q[s][a])
        s = after


def plot(curves):
    """The mean of each (runs, episodes) array with its standard error, as a PNG."""
    ax = Figure().add_subplot()
    for rows in curves:
        mean, error = rows.mean(axis=0), rows.std(axis=0) / len(rows) ** 0.5
        ax.plot(mean)
        ax.fill_between(range(len(mean)), mean - error, mean + error)
    ax.figure.savefig(io.BytesIO())
