"""The yardstick's workloads again, each spelt in another way than in `candidate.py`.

python benchmarks/yardstick/run.py --candidate benchmarks/spellings.py --only gmm,kmeans
"""

from functools import partial

import numpy as np
from candidate import gradient

import indicial as ix


@gradient("alpha", "mu", "q", "l")
def gmm(alpha, mu, q, l, x, gamma, m):
    """NumPy's `einsum` and assignments"""
    count, d = mu.shape
    Q, (columns, rows) = ix.zeros((count, d, d)), np.triu_indices(d, 1)
    Q[:, rows, columns] = l
    Q[:, np.arange(d), np.arange(d)] = np.exp(q)
    y = np.einsum("krc,ikc->ikr", Q, x[:, None] - mu)
    scores = alpha + q.sum(axis=1) - (y**2).sum(axis=2) / 2
    prior = m * q.sum() - gamma**2 / 2 * (Q**2).sum()
    return ix.logsumexp(scores, axis=1).sum() - len(x) * ix.logsumexp(alpha) + prior


def kmeans(points, centroids):
    """The derivative of `min`, by broadcasting"""
    slope = ix.grad(lambda c: ((points[:, None] - c) ** 2).sum(axis=2).min(axis=1).sum())
    first, second = ix.jvp(slope, (centroids,), (ix.ones_like(centroids),))
    return (first / second,)


@gradient("x")
def llsq(x, n):
    """`x[j] * t**j`"""

    def squared_error(i):
        t = 2 * i / (n - 1) - 1
        return (ix.sign(t) - ix.sum(lambda j: x[j] * t**j)) ** 2

    return ix.sum(squared_error, n) / 2


@gradient("x")
def lse(x):
    """No `stop_gradient`"""
    a = ix.max(lambda i: x[i])
    return a + ix.log(ix.sum(lambda i: ix.exp(x[i] - a)))


@gradient("weight", "bias", "extra")
def lstm(weight, bias, extra, hidden, cell, sequence):
    """All layers at each step, in place"""
    sigmoid = ix.nn.sigmoid

    def step(t, state):
        h, c, total = state
        v = extra[0] * sequence[t]
        for j, (w, b) in enumerate(zip(weight, bias)):
            c[j] *= sigmoid(w[0] * v + b[0])
            c[j] += sigmoid(w[1] * h[j] + b[1]) * ix.tanh(w[3] * h[j] + b[3])
            h[j] = v = sigmoid(w[2] * v + b[2]) * ix.tanh(c[j])
        y = extra[1] * v + extra[2]
        return h, c, total + ix.mean(sequence[t + 1] * (y - ix.log(2 + ix.sum(ix.exp(y)))))

    steps = len(sequence) - 1
    return -ix.fori_loop(0, steps, step, (hidden, cell, 0.0))[2] / steps


@gradient("x")
def ode(x, y0, w, steps):
    """`concatenate`, in a `scan`"""
    h, rate = 2 / steps, lambda y: x * np.concatenate([[1.0], y[:-1]])

    def step(y, _):
        k1 = rate(y)
        k2 = rate(y + h / 2 * k1)
        k3 = rate(y + h / 2 * k2)
        k4 = rate(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

    return w @ ix.scan(step, y0, None, length=steps)[0]


def ba(cameras, points, w, features, camera_index, point_index):
    """`vmap` of `jacfwd`"""

    def error(z, feature):
        r, f, o, (k1, k2), X = z[:3], z[6], z[7:9], z[9:11], z[11:14] - z[3:6]
        angle = np.sqrt(r @ r)
        v, cos = r / angle, np.cos(angle)
        Y = X * cos + np.cross(v, X) * np.sin(angle) + v * (v @ X) * (1 - cos)
        u = Y[:2] / Y[2]
        return z[14] * (f * u * (1 + k1 * (u @ u) + k2 * (u @ u) ** 2) + o - feature)

    z = np.concatenate([cameras[camera_index], points[point_index], w[:, None]], axis=1)
    return ix.vmap(ix.jacfwd(error))(z, features), ix.vmap(ix.grad(lambda w: 1 - w**2))(w)


@gradient("a")
def det(a):
    """A recursion of jitted functions"""

    @ix.jit
    def expand(a):
        if len(a) == 1:
            return a[0, 0]
        minors = (np.delete(a[1:], j, axis=1) for j in range(len(a)))
        return sum((-1) ** j * a[0, j] * expand(minor) for j, minor in enumerate(minors))

    return expand(a)


@gradient("x")
def nbody(x):
    """Broadcasting and `triu`"""
    s = 1 / ((x[:, None] - x) ** 2).sum(axis=2) ** 3
    return np.triu(4 * (s * s - s), 1).sum()


@gradient("x")
def mesh(x, edges, rest, stiffness):
    """Advanced indexing"""
    d = x[edges[:, 0]] - x[edges[:, 1]]
    return np.sum(stiffness * (np.sqrt((d * d).sum(axis=1)) - rest) ** 2) / 2


@gradient("kappa")
def heat(kappa, u0, target, steps):
    """Slices of a padded grid, in place"""

    def step(_, u):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += kappa * (around - 4 * u[1:-1, 1:-1])
        return u

    return np.sum((ix.fori_loop(0, steps, step, np.pad(u0, 1))[1:-1, 1:-1] - target) ** 2) / 2


@gradient("x", "y")
def softdtw(x, y):
    """Two nested loops that fill a table"""

    def cell(i, j, R):
        nearest = -ix.logsumexp(-ix.stack([R[i, j + 1], R[i + 1, j], R[i, j]]))
        R[i + 1, j + 1] = ix.sum((x[i] - y[j]) ** 2) + nearest
        return R

    R = ix.full((len(x) + 1, len(y) + 1), np.inf)
    R[0, 0] = 0
    row = lambda i, R: ix.fori_loop(0, len(y), partial(cell, i), R)
    return ix.fori_loop(0, len(x), row, R)[-1, -1]


@gradient("w1", "b1", "w2", "b2")
def mlp(w1, b1, w2, b2, x, labels):
    """Index notation"""
    h = ix.build(lambda n, j: ix.maximum(0, b1[j] + ix.sum(lambda k: x[n, k] * w1[k, j])))
    z = ix.build(lambda n, j: b2[j] + ix.sum(lambda k: h[n, k] * w2[k, j]))
    return ix.nn.cross_entropy(z, labels)


@gradient("w1", "b1", "w2", "b2", "w3", "b3")
def cnn(w1, b1, w2, b2, w3, b3, x, labels):
    """`ix.nn`, with channels first"""
    h = x.transpose(0, 3, 1, 2)
    for w, b in ((w1, b1), (w2, b2)):
        h = ix.nn.max_pool2d(ix.nn.relu(ix.nn.conv2d(h, w.transpose(3, 2, 0, 1), b, padding=1)), 2)
    return ix.nn.cross_entropy(h.transpose(0, 2, 3, 1).reshape(len(x), -1) @ w3 + b3, labels)


WORKLOADS = {
    f.__name__: f
    for f in (gmm, kmeans, llsq, lse, lstm, ode, ba, det, nbody, mesh, heat, softdtw, mlp, cnn)
}


def prepare(name, inputs):
    compiled = ix.jit(lambda *values: WORKLOADS[name](**dict(zip(inputs, values))))
    return partial(compiled, *inputs.values())
