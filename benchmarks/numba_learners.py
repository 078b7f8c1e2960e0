"""The slower agents as a user would write them in Numba, for one run on the cliff, with tdlab's default settings.

They do less than tdlab: they keep no curves, check nothing, and take the first of tied actions. Each returns its table.
"""

import functools
import math

import numba
import numpy as np

import tdlab

S, A, START, GOAL, TIME_LIMIT = 48, 4, 36, 47, 100_000
jit = numba.njit(fastmath=True, error_model="numpy")


@functools.cache
def cliff():
    """The successor and the reward of each state and action."""
    model = tdlab.problem("cliff").model
    first = np.minimum(model.pointers[:-1], len(model.successors) - 1)
    return model.successors[first].reshape(S, A).astype(np.int64), model.rewards.reshape(S, A).copy()


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def softmax(H, s, pi):
    best, total = max(H[s, 0], H[s, 1], H[s, 2], H[s, 3]), 0.0
    for b in range(A):
        pi[b] = math.exp(H[s, b] - best)
        total += pi[b]
    for b in range(A):
        pi[b] /= total


@numba.njit(inline="always")
def sample(pi):
    u = np.random.random()
    return int(u > pi[0]) + int(u > pi[0] + pi[1]) + int(u > pi[0] + pi[1] + pi[2])


@jit
def ucb(successors, rewards, steps):
    Q, N, t, s = np.zeros((S, A)), np.full((S, A), 1e-100), np.ones(S), START
    for _ in range(steps):
        t[s] += 1
        ln_t, best, a = math.log(t[s]), -1e300, 0
        for b in range(A):
            bound = Q[s, b] + math.sqrt(ln_t / N[s, b])
            if bound > best:
                best, a = bound, b
        N[s, a] += 1
        Q[s, a] += (rewards[s, a] - Q[s, a]) / N[s, a]
        s = START if successors[s, a] == GOAL else successors[s, a]
    return Q


@jit
def gradient_bandit(successors, rewards, steps):
    H, mean, N, pi, s = np.zeros((S, A)), np.zeros(S), np.zeros(S), np.zeros(A), START
    for _ in range(steps):
        softmax(H, s, pi)
        a = sample(pi)
        N[s] += 1
        mean[s] += (rewards[s, a] - mean[s]) / N[s]
        step = 0.1 * (rewards[s, a] - mean[s])
        for b in range(A):
            H[s, b] += step * ((b == a) - pi[b])
        s = START if successors[s, a] == GOAL else successors[s, a]
    return H


@jit
def actor_critic(successors, rewards, steps):
    """On so small a table, a pass over all the traces beats a list of the live ones."""
    H, V, z_h, z_v, pi = np.zeros((S, A)), np.zeros(S), np.zeros(S * A), np.zeros(S), np.zeros(A)
    h, s, square = H.ravel(), START, 0.0
    for t in range(steps):
        softmax(H, s, pi)
        a = sample(pi)
        after = successors[s, a]
        delta = rewards[s, a] + V[after] - V[s]
        square += (delta * delta - square) / min(t + 1, 1000)
        z_v[s] += 1
        for b in range(A):
            z_h[s * A + b] += (b == a) - pi[b]
        step, decay = 0.06 * delta / math.sqrt(square), 0.0 if after == GOAL else 0.8
        for i in range(S):
            V[i] += 0.06 * delta * z_v[i]
            z_v[i] *= decay
        for i in range(S * A):
            h[i] += step * z_h[i]
            z_h[i] *= decay
        s = START if after == GOAL else after
    return H


@jit
def reinforce(successors, rewards, steps):
    H, pi, s, T, square, count = np.zeros((S, A)), np.zeros(A), START, 0, 0.0, 0
    states, actions, G = np.zeros(TIME_LIMIT, np.int64), np.zeros(TIME_LIMIT, np.int64), 0.0
    for _ in range(steps):
        softmax(H, s, pi)
        a = sample(pi)
        states[T], actions[T], G = s, a, G + rewards[s, a]
        s, T = successors[s, a], T + 1
        if s == GOAL or T == TIME_LIMIT:
            for t in range(T):
                s, a, count = states[t], actions[t], min(count + 1, 1000)
                square += (G * G - square) / count
                softmax(H, s, pi)
                step = 0.003 * G / math.sqrt(square)
                for b in range(A):
                    H[s, b] += step * ((b == a) - pi[b])
                G -= rewards[s, a]
            s, T, G = START, 0, 0.0
    return H


@jit
def dyna_q(successors, rewards, steps):
    Q, model_s, model_r, s = np.zeros((S, A)), np.full((S, A), -1), np.zeros((S, A)), START
    seen, taken, seen_count, taken_count = (
        np.zeros(S, np.int64),
        np.zeros((S, A), np.int64),
        0,
        np.zeros(S, np.int64),
    )
    for _ in range(steps):
        a = int(np.random.random() * A) if np.random.random() < 0.1 else Q[s].argmax()
        if model_s[s, a] < 0:
            if taken_count[s] == 0:
                seen[seen_count] = s
                seen_count += 1
            taken[s, taken_count[s]] = a
            taken_count[s] += 1
        model_s[s, a], model_r[s, a] = successors[s, a], rewards[s, a]
        x, b = s, a
        for k in range(11):  # The real step, and ten from the model.
            if k:
                x = seen[int(np.random.random() * seen_count)]
                b = taken[x, int(np.random.random() * taken_count[x])]
            y = model_s[x, b]
            Q[x, b] += 0.1 * (model_r[x, b] + max(Q[y, 0], Q[y, 1], Q[y, 2], Q[y, 3]) - Q[x, b])
        s = START if successors[s, a] == GOAL else successors[s, a]
    return Q


@jit
def lambda_return(successors, rewards, steps):
    """Under a random policy, with λ = 0.9. Like tdlab, it looks 211 steps ahead, with the weights of the moment."""
    V, states, R, s, T = np.zeros(S), np.zeros(TIME_LIMIT + 1, np.int64), np.zeros(TIME_LIMIT), START, 0
    weights = 0.1 * 0.9 ** np.arange(211.0)
    for _ in range(steps):
        a = int(np.random.random() * A)
        states[T], R[T] = s, rewards[s, a]
        s, T = successors[s, a], T + 1
        if s == GOAL or T == TIME_LIMIT:
            for t in range(T - 2, -1, -1):
                R[t] += 0.9 * R[t + 1]
            for t in range(T):
                G = R[t]
                for k in range(min(211, T - 1 - t)):
                    G += weights[k] * V[states[t + 1 + k]]
                V[states[t]] += 0.1 * (G - V[states[t]])
            s, T = START, 0
    return V
