"""GradBench's twelve evals, written from their definitions at github.com/gradbench/gradbench.

Where a definition is also the yardstick's, the formula is that of `candidate.py`. Its workloads are
gradients, and each one's `__wrapped__` is its objective.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import candidate
import numpy as np
from scipy.special import multigammaln

import indicial as ix


class Function(NamedTuple):
    compute: Callable  # Compiled and timed.
    write: Callable = lambda result: result  # From its result to the message's output.


class Module(NamedTuple):
    read: Callable  # From the message's input to the keyword arguments of every function.
    functions: dict[str, Function]


def reals(given, names):
    """The named fields in float64, even where the JSON has no decimal point."""
    return {name: np.array(given[name], float) for name in names.split()}


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def primal_and_gradient(workload):
    return {"primal": Function(workload.__wrapped__), "gradient": Function(workload, flat)}


def square(x):
    return x**2


def gmm_posterior(**data):
    """The yardstick's objective, with the constants that normalise the two densities."""
    (points, d), components = data["x"].shape, len(data["mu"])
    freedom = d + data["m"] + 1
    wishart = freedom * d * ix.log(data["gamma"] / np.sqrt(2)) - multigammaln(freedom / 2, d)
    gaussian = -d / 2 * np.log(2 * np.pi)
    return candidate.gmm.__wrapped__(**data) + points * gaussian + components * wishart


def kmeans_cost(points, centroids):
    distance = lambda i, j: ix.sum(lambda k: (points[i, k] - centroids[j, k]) ** 2)
    return ix.sum(lambda i: ix.min(lambda j: distance(i, j)))


def read_lstm(given):
    main, extra, state, sequence = reals(given, "main_params extra_params state sequence").values()
    gates = main.reshape(-1, 2, 4, sequence.shape[1])
    return {
        "weight": gates[:, 0].copy(),
        "bias": gates[:, 1].copy(),
        "hidden": state[0::2].copy(),
        "cell": state[1::2].copy(),
        "extra": extra,
        "sequence": sequence,
    }


def write_lstm(slopes):
    weight, bias, extra = slopes
    return flat([np.stack([weight, bias], axis=1), extra])


def ode_solution(x, s):
    """y₀′ = x₀ and yᵢ′ = xᵢ yᵢ₋₁, from y = 0 to time 2, in `s` steps of classical Runge-Kutta."""
    rate, h = lambda y: ix.build(lambda i: x[i] * y.get(i - 1, fill=1)), 2 / s

    def step(_, y):
        k = [rate(y)]
        for fraction in (0.5, 0.5, 1):
            k.append(rate(y + fraction * h * k[-1]))
        return y + h * (k[0] + 2 * k[1] + 2 * k[2] + k[3]) / 6

    return ix.fori_loop(0, s, step, ix.zeros_like(x))


def ode_gradient(x, s):
    return ix.grad(lambda x: ode_solution(x, s)[-1])(x)


def rotate(r, v):
    """Rodrigues's formula: turns `v` about `r`, by its length. At 0 it is its own tangent."""
    angle = ix.linalg.norm(r)
    axis, cos = r / angle, ix.cos(angle)
    turned = cos * v + ix.sin(angle) * ix.linalg.cross(axis, v) + (1 - cos) * (axis @ v) * axis
    return ix.where(angle == 0, v + ix.linalg.cross(r, v), turned)


# Bundle adjustment.


def read_ba(given):
    """One camera, point, weight and feature are repeated, and the work must be repeated too."""
    n, m, p = given["n"], given["m"], given["p"]
    camera, point, w, feature = reals(given, "cam x w feat").values()
    return {
        "cameras": np.tile(camera, (n, 1)),
        "points": np.tile(point, (m, 1)),
        "w": np.tile(w, p),
        "features": np.tile(feature, (p, 1)),
        "seen": np.arange(p)[:, None] % (n, m),
    }


def reprojection_error(camera, point, weight, feature):
    x = rotate(camera[:3], point - camera[3:6])
    u = x[:2] / x[2]
    distortion = 1 + camera[9] * (u @ u) + camera[10] * (u @ u) ** 2
    return weight * (camera[6] * distortion * u + camera[7:9] - feature)


def weight_error(weight):
    return 1 - weight**2


def ba_objective(cameras, points, w, features, seen):
    error = lambda i: reprojection_error(cameras[seen[i, 0]], points[seen[i, 1]], w[i], features[i])
    return ix.build(error), weight_error(w)


def write_ba_objective(errors):
    reprojections, weights = errors
    return {
        "reproj_error": {"elements": reprojections[0], "repeated": len(reprojections)},
        "w_err": {"element": weights[0], "repeated": len(weights)},
    }


def ba_jacobian(cameras, points, w, features, seen):
    """In CSR form: two rows of 15 entries for each observation, then a row for each weight."""
    p, first_point, first_weight = len(w), cameras.size, cameras.size + points.size

    def block(i):
        camera, point = seen[i, 0], seen[i, 1]
        slopes = ix.jacrev(reprojection_error, (0, 1, 2))
        by_camera, by_point, by_weight = slopes(cameras[camera], points[point], w[i], features[i])
        columns = 11 * camera + ix.arange(11), first_point + 3 * point + ix.arange(3)
        columns = ix.concat([*columns, first_weight + i + ix.arange(1)])
        values = ix.concat([by_camera, by_point, by_weight[:, None]], axis=1)
        return ix.broadcast_to(columns, values.shape), values

    columns, values = ix.build(block)
    return {
        "rows": ix.concat([15 * ix.arange(2 * p), 30 * p + ix.arange(p + 1)]),
        "cols": ix.concat([columns.ravel(), first_weight + ix.arange(p)]),
        "vals": ix.concat([values.ravel(), ix.vmap(ix.grad(weight_error))(w)]),
    }


def write_ba_jacobian(matrix):
    return {name: np.append(part[:30], part[-1]) for name, part in matrix.items()}


# Hand tracking.


def read_ht(given):
    data, model = given["data"], given["data"]["model"]
    hand = reals(model, "base_relatives inverse_base_absolutes base_positions weights")
    hand |= {"parents": np.array(model["parents"]), "mirrored": model["is_mirrored"]}
    matches = np.array(data["correspondences"])
    # With `us` a point matches a place on a triangle, and without, a vertex.
    corners = np.array(model["triangles"])[matches] if given["us"] else matches[:, None]
    us = np.array(given["us"], float).reshape(len(corners), corners.shape[1] - 1)
    places = {"corners": corners, "us": us}
    return reals(given, "theta") | reals(data, "points") | places | {"hand": hand}


def hinge(angle, a, b):
    """The homogeneous matrix that turns axis `a` towards axis `b`."""
    turn = ix.eye(4)
    turn[a, a] = turn[b, b] = ix.cos(angle)
    turn[b, a], turn[a, b] = ix.sin(angle), -ix.sin(angle)
    return turn


def skin(theta, base_relatives, inverse_base_absolutes, base_positions, weights, parents, mirrored):
    """The vertices of the posed hand. After the wrist come five fingers of four bones each."""
    bend, spread = ix.zeros(len(parents)), ix.zeros(len(parents))
    fingers = theta[6:].reshape(5, 4)
    bend[1:21].reshape(5, 4)[:, 1:] = fingers[:, [0, 2, 3]]
    spread[2:21:4] = fingers[:, 1]

    def attach(b, poses):
        relative = base_relatives[b] @ hinge(spread[b], 0, 1) @ hinge(bend[b], 1, 2)
        poses[b] = ix.where(parents[b] < 0, relative, poses[parents[b]] @ relative)
        return poses

    poses = ix.fori_loop(0, len(parents), attach, ix.zeros_like(base_relatives))
    moves = (poses @ inverse_base_absolutes)[:, :3]

    def vertex(v):
        x = ix.sum(lambda b: weights[v, b] * moves[b]) @ base_positions[v]
        return rotate(theta[:3], x * np.array([-1 if mirrored else 1, 1, 1])) + theta[3:6]

    return ix.build(vertex)


def miss(u, point, corners):
    """`u` is all but the last of the barycentric coordinates."""
    return point - corners[-1] - u @ (corners[:-1] - corners[-1])


def ht_objective(theta, us, points, corners, hand):
    return ix.vmap(miss)(us, points, skin(theta, **hand)[corners]).ravel()


def ht_jacobian(theta, us, points, corners, hand):
    """A row has the slopes by its own point's `u`, and then those by `theta`."""
    by_u = ix.vmap(ix.jacfwd(miss))(us, points, skin(theta, **hand)[corners])
    by_theta = ix.jacfwd(ht_objective)(theta, us, points, corners, hand)
    return ix.concat([by_u.reshape(len(by_theta), us.shape[1]), by_theta], axis=1)


# Nested derivatives. `outer` and `inner` each take a gradient, in forward or in reverse mode.


def argmin(gradient, f, start):
    """Gradient descent whose rate halves on a failure, and doubles after ten successes."""

    def moving(state):
        _, _, slope, rate, _ = state
        return ix.minimum(rate, 1) * ix.linalg.norm(slope) > 1e-5

    def attempt(state):
        x, value, slope, rate, successes = state
        trial = x - rate * slope
        lower = f(trial)

        def accept():
            faster = ix.where(successes % 10 == 9, 2 * rate, rate)
            return trial, lower, gradient(f)(trial), faster, successes + 1

        return ix.cond(lower < value, accept, lambda: (x, value, slope, rate / 2, 0))

    return ix.while_loop(moving, attempt, (start, f(start), gradient(f)(start), 1e-5, 0))[0]


def particle(outer, inner, w, dt=0.1):
    def squared_miss(w):
        charges = ix.asarray([[10, 10 - w], [10, 0]])
        potential = lambda x: ix.sum(lambda k: 1 / ix.linalg.norm(x - charges[k]))
        euler = lambda s: (s[0] + dt * s[1], s[1] - dt * inner(potential)(s[0]))
        stays_above = lambda s: s[0][1] + dt * s[1][1] > 0
        x, v = ix.while_loop(stays_above, euler, (np.array([0.0, 8.0]), np.array([0.75, 0.0])))
        return (x[0] - x[1] / v[1] * v[0]) ** 2

    return argmin(outer, squared_miss, w)


def saddle(outer, inner, start):
    f = lambda x, y: x @ x - y @ y
    reply = lambda gradient, x: argmin(gradient, lambda y: -f(x, y), start)
    x = argmin(outer, lambda x: f(x, reply(inner, x)), start)
    return ix.concat([x, reply(outer, x)])


def in_every_mode(problem):
    modes = {"f": ix.jacfwd, "r": ix.grad}
    return {a + b: Function(partial(problem, modes[a], modes[b])) for a in modes for b in modes}


MODULES = {
    "hello": Module(
        lambda x: {"x": float(x)},
        {"square": Function(square), "double": Function(lambda x: ix.grad(square)(x))},
    ),
    "ba": Module(
        read_ba,
        {
            "objective": Function(ba_objective, write_ba_objective),
            "jacobian": Function(ba_jacobian, write_ba_jacobian),
        },
    ),
    "det": Module(
        lambda given: {"a": np.array(given["A"], float).reshape(given["ell"], given["ell"])},
        primal_and_gradient(candidate.det),
    ),
    "gmm": Module(
        lambda given: reals(given, "alpha mu q l x gamma") | {"m": given["m"]},
        {
            "objective": Function(gmm_posterior),
            "jacobian": Function(candidate.gmm, lambda g: dict(zip(("alpha", "mu", "q", "l"), g))),
        },
    ),
    "ht": Module(read_ht, {"objective": Function(ht_objective), "jacobian": Function(ht_jacobian)}),
    "kmeans": Module(
        partial(reals, names="points centroids"),
        {"cost": Function(kmeans_cost), "dir": Function(candidate.kmeans, lambda out: out[0])},
    ),
    "llsq": Module(
        lambda given: reals(given, "x") | {"n": given["n"]}, primal_and_gradient(candidate.llsq)
    ),
    "lse": Module(partial(reals, names="x"), primal_and_gradient(candidate.lse)),
    "lstm": Module(
        read_lstm,
        {
            "objective": Function(candidate.lstm.__wrapped__),
            "jacobian": Function(candidate.lstm, write_lstm),
        },
    ),
    "ode": Module(
        lambda given: reals(given, "x") | {"s": given["s"]},
        {"primal": Function(ode_solution), "gradient": Function(ode_gradient)},
    ),
    "particle": Module(partial(reals, names="w"), in_every_mode(particle)),
    "saddle": Module(partial(reals, names="start"), in_every_mode(saddle)),
}
