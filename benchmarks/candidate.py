"""The yardstick's workloads in Indicial, as their formulas read.

`yardstick/problems.py` defines them.
"""

from functools import partial, wraps

import numpy as np

import indicial as ix


def gradient(*names):
    """Turns an objective into its gradient with respect to the named inputs."""

    def decorate(objective):
        @wraps(objective)
        def workload(**data):
            def scalar(leaves):
                return objective(**data | dict(zip(names, leaves)))

            return ix.grad(scalar)(tuple(data[name] for name in names))

        return workload

    return decorate


@gradient("alpha", "mu", "q", "l")
def gmm(alpha, mu, q, l, x, gamma, m):
    count, d = mu.shape

    def entry(k, r, c):
        below = l.get((k, c * (2 * d - c - 1) // 2 + r - c - 1))
        return ix.where(r == c, ix.exp(q[k, r]), ix.where(r > c, below, 0))

    Q = ix.build(entry, (count, d, d))

    def score(i, k):
        distance = ix.sum(lambda r: ix.sum(lambda c: Q[k, r, c] * (x[i, c] - mu[k, c])) ** 2)
        return alpha[k] + ix.sum(q[k]) - distance / 2

    likelihood = ix.sum(lambda i: ix.logsumexp(lambda k: score(i, k)))
    prior = m * ix.sum(q) - gamma**2 / 2 * ix.sum(Q**2)
    return likelihood - len(x) * ix.logsumexp(alpha) + prior


def kmeans(points, centroids):
    def distance(c, i, j):
        return ix.sum(lambda k: (points[i, k] - c[j, k]) ** 2)

    nearest = ix.build(lambda i: ix.argmin(lambda j: distance(centroids, i, j)))
    slope = ix.grad(lambda c: ix.sum(lambda i: distance(c, i, nearest[i])))
    first, second = ix.jvp(slope, (centroids,), (ix.ones_like(centroids),))
    return (first / second,)


@gradient("x")
def llsq(x, n):
    def squared_error(i):
        t = 2 * i / (n - 1) - 1
        horner = ix.fori_loop(0, len(x), lambda j, total: total * t + x[-1 - j], 0.0)
        return (ix.sign(t) - horner) ** 2

    return ix.sum(squared_error, n) / 2


@gradient("x")
def lse(x):
    a = ix.stop_gradient(ix.max(x))
    return a + ix.log(ix.sum(ix.exp(x - a)))


@gradient("weight", "bias", "extra")
def lstm(weight, bias, extra, hidden, cell, sequence):
    sigmoid = ix.nn.sigmoid

    def step(w, b, state, v):
        h, c = state
        c = c * sigmoid(w[0] * v + b[0]) + sigmoid(w[1] * h + b[1]) * ix.tanh(w[3] * h + b[3])
        h = sigmoid(w[2] * v + b[2]) * ix.tanh(c)
        return (h, c), h

    v = extra[0] * sequence[:-1]
    for w, b, h, c in zip(weight, bias, hidden, cell):
        _, v = ix.scan(partial(step, w, b), (h, c), v)
    y = extra[1] * v + extra[2]
    return -ix.mean(lambda t: ix.mean(sequence[1:][t] * (y[t] - ix.log(2 + ix.sum(ix.exp(y[t]))))))


@gradient("x")
def ode(x, y0, w, steps):
    h = 2 / steps

    def rate(y):
        return ix.build(lambda i: x[i] * y.get(i - 1, fill=1))

    def step(_, y):
        k1 = rate(y)
        k2 = rate(y + h / 2 * k1)
        k3 = rate(y + h / 2 * k2)
        k4 = rate(y + h * k3)
        return y + h / 6 * (k1 + 2 * (k2 + k3) + k4)

    return w @ ix.fori_loop(0, steps, step, y0)


def ba(cameras, points, w, features, camera_index, point_index):
    def rotation(r):
        angle = ix.linalg.norm(r)
        axis, eye = r / angle, ix.eye(3)
        turn = ix.sin(angle) * ix.linalg.cross(eye, axis)
        return ix.cos(angle) * eye + turn + (1 - ix.cos(angle)) * ix.linalg.outer(axis, axis)

    def error(feature, camera, point, weight):
        r, centre, f, o, (k1, k2) = camera[:3], camera[3:6], camera[6], camera[7:9], camera[9:]
        y = rotation(r) @ (point - centre)
        u = y[:2] / y[2]
        radius2 = ix.sum(u**2)
        return weight * (f * u * (1 + k1 * radius2 + k2 * radius2**2) + o - feature)

    def block(i):
        unknowns = cameras[camera_index[i]], points[point_index[i]], w[i]
        by_camera, by_point, by_weight = ix.jacrev(error, (1, 2, 3))(features[i], *unknowns)
        jacobian = ix.concat([by_camera, by_point, by_weight[:, None]], axis=1)
        return jacobian, ix.grad(lambda weight: 1 - weight**2)(w[i])

    return ix.build(block)


@gradient("a")
def det(a):
    def expand(a):
        n = len(a)
        if n == 1:
            return a[0, 0]

        def term(j):
            minor = ix.build(lambda r, c: a[r + 1, c + (c >= j)], (n - 1, n - 1))
            return (1 - 2 * (j % 2)) * a[0, j] * expand(minor)

        return ix.sum(term)

    return expand(a)


def descend(f, start):
    def running(state):
        _, _, slope, rate, _ = state
        size = ix.linalg.norm(slope)
        return (size > 1e-5) & (rate * size > 1e-5)

    def attempt(state):
        z, value, slope, rate, streak = state
        trial = z - rate * slope
        new_value, new_slope = ix.value_and_grad(f)(trial)
        tenth = streak == 9
        return ix.cond(
            new_value < value,
            lambda: (
                trial,
                new_value,
                new_slope,
                rate * (1 + tenth),
                ix.where(tenth, 0, streak + 1),
            ),
            lambda: (z, value, slope, rate / 2, 0),
        )

    return ix.while_loop(running, attempt, (start, *ix.value_and_grad(f)(start), 1e-5, 0))[0]


def particle(w):
    def miss(w):
        def potential(x):
            charges = ix.asarray([[10, 10 - w[0]], [10, 0]])
            return ix.sum(lambda k: 1 / ix.sqrt(ix.sum((x - charges[k]) ** 2)))

        def step(state):
            x, v = state
            return x + 0.1 * v, v - 0.1 * ix.grad(potential)(x)

        start = np.array([0.0, 8.0]), np.array([0.75, 0.0])
        x, v = ix.while_loop(lambda state: step(state)[0][1] > 0, step, start)
        return (x[0] - v[0] * x[1] / v[1]) ** 2

    return (descend(miss, w),)


def saddle(start):
    def f(x, y):
        return ix.sum(x**2) - ix.sum(y**2)

    def best_y(x):
        return descend(lambda y: -f(x, y), start)

    x = descend(lambda x: f(x, best_y(x)), start)
    return x, best_y(x)


@gradient("x")
def nbody(x):
    def pair(i, j):
        r2 = ix.sum(lambda k: (x[i, k] - x[j, k]) ** 2)
        return ix.where(i < j, 4 * (r2**-6 - r2**-3), 0)

    return ix.sum(pair)


@gradient("x")
def mesh(x, edges, rest, stiffness):
    def spring(e):
        length = ix.linalg.norm(x[edges[e, 0]] - x[edges[e, 1]])
        return stiffness[e] * (length - rest[e]) ** 2 / 2

    return ix.sum(spring)


@gradient("kappa")
def heat(kappa, u0, target, steps):
    def step(_, u):
        def cell(i, j):
            around = u.get((i - 1, j)) + u.get((i + 1, j)) + u.get((i, j - 1)) + u.get((i, j + 1))
            return u[i, j] + kappa[i, j] * (around - 4 * u[i, j])

        return ix.build(cell)

    return ix.sum((ix.fori_loop(0, steps, step, u0) - target) ** 2) / 2


@gradient("x", "y")
def softdtw(x, y):
    """A wavefront: entry i of anti-diagonal d is R[i, d - i]."""
    n, m = len(x), len(y)
    cost = ix.build(lambda i, j: ix.sum(lambda k: (x[i, k] - y[j, k]) ** 2))

    def sweep(d, diagonals):
        last, corner = diagonals
        above = ix.build(lambda i: last.get(i - 1, fill=np.inf), n)

        def cell(i):
            nearest = -ix.logsumexp(-ix.stack([above[i], last[i], corner[i]]))
            return cost.get((i, d - i), fill=np.inf) + nearest

        return ix.build(cell), above

    nothing = ix.full(n, np.inf)
    first = ix.where(ix.arange(n) == 0, 0, nothing)
    return ix.fori_loop(0, n + m - 1, sweep, (nothing, first))[0][-1]


def cross_entropy(z, labels):
    return ix.mean(lambda i: ix.logsumexp(z[i]) - z[i, labels[i]])


@gradient("w1", "b1", "w2", "b2")
def mlp(w1, b1, w2, b2, x, labels):
    return cross_entropy(ix.nn.relu(x @ w1 + b1) @ w2 + b2, labels)


@gradient("w1", "b1", "w2", "b2", "w3", "b3")
def cnn(w1, b1, w2, b2, w3, b3, x, labels):
    def block(h, w, b):
        count, rows, columns, _ = h.shape

        def convolved(n, i, j, o):
            return b[o] + ix.sum(
                lambda p, q, c: h.get((n, i + p - 1, j + q - 1, c)) * w[p, q, c, o]
            )

        def pooled(n, i, j, o):
            return ix.max(lambda p, q: g[n, 2 * i + p, 2 * j + q, o], (2, 2))

        g = ix.nn.relu(ix.build(convolved, (count, rows, columns, None)))
        return ix.build(pooled, (count, rows // 2, columns // 2, None))

    h = block(block(x, w1, b1), w2, b2)
    return cross_entropy(h.reshape(len(x), -1) @ w3 + b3, labels)


def prepare(name, inputs):
    """The call to be timed. Its first run compiles."""
    workload = globals()[name]
    compiled = ix.jit(lambda *values: workload(**dict(zip(inputs, values))))
    return partial(compiled, *inputs.values())
