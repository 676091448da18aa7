"""Chains of ops that the converter fuses or simplifies, and checks that it would drop."""

import itertools

import numpy as np

from conversion.conformance.table import case, edges, f32, i32, i64, normal, pairs, some, typed
from tfpkg.tf._rewriting import function_defs

SWEEP = np.concatenate([edges(), np.linspace(-8, 8, 321, dtype=f32)])
MODEST = SWEEP[abs(SWEEP) < 1e9]
ROWS = normal(8, 4) * f32([[1], [0], [1e-2], [1e-4], [1e-6], [1e-8], [1e-20], [1e10]])


def squares(o, x, keep=True):
    return o.sum(o.square(x), -1, keep_dims=keep)


for epsilon, join in itertools.product((1e-12, 1e-4), ("maximum", "add_v2")):

    def norm(o, x, epsilon=epsilon, join=join):
        return getattr(o, join)(squares(o, x), epsilon)

    case(
        f"l2_normalize {join} {epsilon}",
        lambda o, x, n=norm: o.mul(x, o.rsqrt(n(o, x))),
        ROWS,
        ROWS[:2],
    )
    case(
        f"x / norm {join} {epsilon}",
        lambda o, x, n=norm: o.real_div(x, o.sqrt(n(o, x))),
        ROWS,
        ROWS[:2],
    )
    case(
        f"x / flat norm {join} {epsilon}",
        lambda o, x, e=epsilon, j=join: o.real_div(
            x, o.reshape(getattr(o, j)(o.sqrt(o.sum(o.mul(x, x), [1])), e), [8, 1])
        ),
        ROWS,
    )
case("x / norm", lambda o, x: o.real_div(x, o.sqrt(squares(o, x))), ROWS[[0, 2, 3, 4, 5]])
case(
    "x / norm by pow",
    lambda o, x: o.mul(x, o.pow(o.sum(o.pow(x, 2.0), 1, keep_dims=True), -0.5)),
    ROWS[[0, 2, 3, 4, 5]],
)
case(
    "x / norm of columns",
    lambda o, x: o.real_div(x, o.sqrt(squares(o, x, keep=False))),
    normal(4, 4),
)
case("capped rsqrt", lambda o, x: o.minimum(o.rsqrt(x), 10.0), abs(SWEEP))
case("capped 1 / sqrt", lambda o, x: o.minimum(o.real_div(1.0, o.sqrt(x)), 10.0), abs(SWEEP))
case("capped log", lambda o, x: o.maximum(o.log(x), -100.0), abs(SWEEP), floor=0.01)
case("capped exp", lambda o, x: o.minimum(o.exp(x), 1e30), SWEEP)
case("log of softplus", lambda o, x: o.log(o.softplus(x)), SWEEP[SWEEP > -81], floor=1)
case("log of sigmoid", lambda o, x: o.log(o.sigmoid(x)), SWEEP[SWEEP > -81], floor=1)
case("log of softmax", lambda o, x: o.log(o.softmax(x)), normal(3, 5) * 10, floor=1)
case(
    "guarded division",
    lambda o, x, y: o.select_v2(o.equal(y, 0.0), 0.0, o.real_div(x, y)),
    pairs(MODEST, f32([0, 3])),
)
case(
    "floor of a quotient",
    lambda o, x: o.floor(o.real_div(x, 41.0)),
    np.arange(0, 41000, 41, dtype=f32),
)
case(
    "cast of a quotient",
    lambda o, x: o.cast(o.real_div(x, 41.0), DstT=i32),
    np.arange(0, 41000, 41, dtype=f32),
)
case("finite quotient", lambda o, x, y: o.is_finite(o.real_div(x, y)), pairs(MODEST, f32([0, 3])))


def layer_norm(o, x):
    mean = o.mean(x, -1, keep_dims=True)
    variance = o.mean(o.squared_difference(x, mean), -1, keep_dims=True)
    return o.mul(o.sub(x, mean), o.rsqrt(o.add_v2(variance, 1e-5)))


def gelu(o, x):
    return o.mul(o.mul(x, 0.5), o.add_v2(o.erf(o.mul(x, 0.70710677)), 1.0))


def tanh_gelu(o, x):
    inner = o.mul(o.add_v2(x, o.mul(o.pow(x, 3.0), 0.044715)), 0.7978846)
    return o.mul(o.mul(x, 0.5), o.add_v2(o.tanh(inner), 1.0))


def plain_softmax(o, x, axis=-1):
    powers = o.exp(x)
    return o.real_div(powers, o.sum(powers, axis, keep_dims=True))


case("layer norm", layer_norm, ROWS, ROWS[:2], floor=1)
case("gelu", gelu, SWEEP, floor=1)
case("tanh gelu", tanh_gelu, SWEEP, floor=1)
case("swish", lambda o, x: o.mul(x, o.sigmoid(x)), SWEEP, floor=1e-20)
case("mish", lambda o, x: o.mul(x, o.tanh(o.softplus(x))), SWEEP, floor=1e-20)
case(
    "hard swish", lambda o, x: o.mul(o.mul(x, o.relu6(o.add_v2(x, 3.0))), 1 / 6), MODEST, floor=0.1
)
case("written sigmoid", lambda o, x: o.real_div(1.0, o.add_v2(o.exp(o.neg(x)), 1.0)), SWEEP)
case(
    "prelu", lambda o, x: o.add_v2(o.relu(x), o.mul(o.relu(o.neg(x)), f32([-0.2, 3, 0, -1]))), ROWS
)
for axis in (-1, 0):
    case(
        f"written softmax over {axis}",
        lambda o, x, a=axis: plain_softmax(o, x, a),
        normal(3, 5) * 9,
    )
for alpha in (0.2, -0.5, -3.0, 2.0):
    case(f"maximum of x and {alpha} x", lambda o, x, a=alpha: o.maximum(o.mul(x, a), x), MODEST)
for low, high in ((0, 6), (-1, 1), (0, 1), (0, 6.5), (1e-7, 1 - 1e-7), (-1.00005, 1)):
    case(
        f"clip from {low} to {high}",
        lambda o, x, a=low, b=high: o.minimum(o.maximum(x, f32(a)), f32(b)),
        SWEEP,
    )
for dtype, op in itertools.product((f32, i32, i64), ("add_v2", "sub", "mul", "div")):
    values = pairs(some(dtype, 9) * 3, dtype([-2, 1, 5]))
    case(
        typed(f"relu6 of {op}", dtype), lambda o, x, y, op=op: o.relu6(getattr(o, op)(x, y)), values
    )
    case(typed(f"relu of {op}", dtype), lambda o, x, y, op=op: o.relu(getattr(o, op)(x, y)), values)
case("maximum with a wider zero", lambda o, x: o.maximum(x, np.zeros((3, 4), f32)), normal(1, 4))
for zero in (0.0, np.zeros(4, f32)):
    case(f"times zeros of {np.shape(zero)}", lambda o, x, z=zero: o.mul(z, x), ROWS, ROWS[:2])
case("times a computed zero", lambda o, x: o.mul(x, o.sub(1, 1)), [1, 2], [3])
case("times a wider one", lambda o, x: o.mul(x, np.ones((3, 4), f32)), normal(1, 4), normal(3, 4))
case(
    "plus wider zeros",
    lambda o, x, y: o.add_v2(x, o.zeros_like(y)),
    (normal(1, 4), normal(3, 4)),
    (normal(2, 4), normal(1, 4)),
)
case(
    "plus a computed zero",
    lambda o, x, y: o.add_v2(x, o.sub(y, y)),
    (normal(1, 4), normal(3, 4)),
    (normal(2, 4), normal(1, 4)),
)
case(
    "sum with a tile",
    lambda o, x, y: o.add_v2(o.tile(x, [3, 1]), y),
    (normal(1, 4), normal(1, 4)),
    (normal(2, 4), normal(6, 4)),
)
case(
    "sum with a broadcast",
    lambda o, x, y, s: o.add_v2(o.broadcast_to(x, s), y),
    (normal(1, 4), normal(1, 4), [3, 4]),
    (normal(1, 4), normal(3, 4), [3, 4]),
)
case(
    "sum with a fill",
    lambda o, x, s: o.add_v2(o.fill(s, 2.0), x),
    (normal(1, 4), [3, 4]),
    (normal(3, 4), [3, 4]),
)
case(
    "select of a wider truth",
    lambda o, x, y: o.select_v2(np.ones((1, 4), bool), x, y),
    (normal(1, 4), normal(3, 4)),
    (normal(2, 4), normal(1, 4)),
)
case(
    "reshape and back",
    lambda o, x: o.reshape(o.reshape(x, [-1, 6]), [-1, 4]),
    normal(3, 4),
    normal(6, 4),
)
for op, outer in itertools.product(("softmax", "log_softmax"), ("arg_max", "arg_min")):
    case(
        f"{outer} of {op}",
        lambda o, x, a=op, b=outer: getattr(o, b)(getattr(o, a)(x), -1),
        f32([[0, -200, -300, 1], [2, 2, 1, 1]]),
    )
for op in ("equal", "less", "greater_equal"):
    case(
        f"{op} of a cast", lambda o, x, op=op: getattr(o, op)(o.cast(x, DstT=i32), 0), [True, False]
    )
for middle in (i32, bool, np.uint8):
    case(
        f"cast through {np.dtype(middle).name}",
        lambda o, x, t=middle: o.cast(o.cast(x, DstT=t), DstT=f32),
        f32([0, 0.5, 2.7, 200]),
    )
case(
    "equal to a range",
    lambda o, i: o.equal(o.reshape(i, [3, 1]), np.arange(4, dtype=i32)),
    [0, 3, 4],
    [-1, 1, 1],
)
case("cast of one_hot", lambda o, i: o.cast(o.one_hot(i, 3, -2, 5), DstT=f32), [0, 3, 2])
case(
    "slice of top_k",
    lambda o, x: o.slice(o.top_k_v2(x, 4)[0], [0, 0], [-1, 2]),
    normal(2, 6),
    normal(1, 6),
)

WEIGHTS, FILTER = normal(4, 3), normal(3, 3, 2, 4)
case(
    "one_hot times weights",
    lambda o, i: o.mat_mul(o.one_hot(i, 4, 1.0, 0.0), WEIGHTS),
    [0, 3],
    [4, 1],
    [-1, 0],
    [2],
)
for name, after in {
    "add_v2": normal(3),
    "mul": normal(3),
    "sub": normal(2, 1),
    "real_div": normal(1, 1, 3),
}.items():

    def dense(o, x, name=name, after=after):
        return getattr(o, name)(o.relu(o.bias_add(o.mat_mul(x, WEIGHTS), WEIGHTS[0])), after)

    case(f"dense, relu, {name}", dense, normal(2, 4), floor="largest")
    case(
        f"dense, {name}",
        lambda o, x, n=name, a=after: getattr(o, n)(o.mat_mul(x, WEIGHTS), a),
        normal(2, 4),
        normal(1, 4),
        floor="largest",
    )
    case(
        f"{name}, dense",
        lambda o, x, n=name: o.bias_add(o.mat_mul(getattr(o, n)(x, 3.0), WEIGHTS), WEIGHTS[0]),
        normal(2, 4),
        floor="largest",
    )
    for padding in ("SAME", "VALID"):

        def conv(o, x, padding=padding):
            return o.conv2d(x, FILTER, strides=[1] * 4, padding=padding)

        case(
            f"{name}, conv {padding}",
            lambda o, x, n=name, c=conv: c(o, getattr(o, n)(x, 3.0)),
            normal(1, 6, 6, 2),
            floor="largest",
        )
    case(
        f"conv, {name} by row",
        lambda o, x, n=name, c=conv: getattr(o, n)(c(o, x), WEIGHTS[:, :1]),
        normal(1, 6, 6, 2),
        floor="largest",
    )
case(
    "far offset, dense",
    lambda o, x: o.bias_add(o.mat_mul(o.add_v2(x, -1e6), WEIGHTS), WEIGHTS[0]),
    normal(2, 4) + 1e6,
    floor="largest",
)
for pads, stride, size in itertools.product(([1, 1], [0, 1], [1, 0], [1, 2]), (1, 2), (6, 7)):

    def padded(o, x, pads=pads):
        return o.pad(x, [[0, 0], pads, pads, [0, 0]])

    attrs = {"strides": [1, stride, stride, 1], "padding": "VALID"}
    name, x = f"pad {pads} of {size} by {stride}", normal(1, size, size, 2)
    case(
        f"{name}, conv",
        lambda o, x, p=padded, a=attrs: o.conv2d(p(o, x), FILTER, **a),
        x,
        floor="largest",
    )
    case(
        f"{name}, pool",
        lambda o, x, p=padded, a=attrs: o.max_pool(p(o, x), ksize=[1, 3, 3, 1], **a),
        x,
    )
for pads, crops in (
    ([2, 2], [0, 0]),
    ([0, 0], [0, 0]),
    ([4, 0], [0, 0]),
    ([2, 4], [0, 2]),
    ([2, 2], [1, 1]),
):

    def dilated(o, x, pads=pads, crops=crops):
        spread = o.space_to_batch_nd(x, [2, 2], [pads, pads])
        product = o.conv2d(spread, FILTER, strides=[1] * 4, padding="VALID")
        return o.batch_to_space_nd(product, [2, 2], [crops, crops])

    case(
        f"dilated conv {pads} {crops}",
        dilated,
        normal(1, 8, 8, 2),
        normal(2, 8, 8, 2),
        floor="largest",
    )

case(
    "CheckNumerics",
    lambda o, x: o.check_numerics(o.log(x), message="log"),
    [1.0, 2.0],
    [1.0, 0.0],
    [-1.0, 1.0],
)
case(
    "CheckNumericsV2",
    lambda o, x: o.check_numerics_v2(o.log(x), message="log"),
    [1.0, 2.0],
    [1.0, 0.0],
)
case("EnsureShape", {"shape": [None, 3]}, normal(2, 3), normal(2, 4))


def asserted(o, x):
    with o.control_dependencies([o.assert_(o.all(o.greater(x, 0.0), 0), [x])]):
        return o.neg(x)


case("Assert", asserted, [1.0, 2.0], [1.0, -2.0], [3.0])

STARTS = [(ROWS, [start]) for start in (1, 7, 8, 20, -1, -2, -3, -9, -20)]
for step in (1, -1):
    case(
        f"a window by {step}",
        lambda o, x, i, step=step: o.strided_slice(x, i, o.add_v2(i, [2 * step]), [step]),
        *STARTS,
    )
case(
    "an item of a window",
    lambda o, x, i: o.strided_slice(x, i, o.add_v2(i, [1]), [1], shrink_axis_mask=1),
    *STARTS,
)
case(
    "gather_nd of windows",
    lambda o, x: o.gather_nd(x, [[[0], [1]], [[1], [2]], [[2], [3]]]),
    ROWS,
    ROWS[:3],
)
case("gather of a run", lambda o, x: o.gather_v2(x, [2, 3, 4], 0), ROWS, ROWS[:4])
case("gather of all", lambda o, x: o.gather_v2(x, [0, 1, 2], 0), ROWS[:3], ROWS, ROWS[:2])
case(
    "gather of a cast",
    lambda o, x, i: o.gather_v2(o.cast(x, DstT=i32), i, 0),
    (ROWS[:4], [1]),
    (ROWS[:4], [4]),
)
case("unpack and pack", lambda o, x: o.pack(o.unpack(x, num=4, axis=1), axis=1), ROWS, ROWS[:2])
case("a slice of all", lambda o, x: o.slice(x, [0, 0], [8, 4]), ROWS, normal(9, 4), ROWS[:2])
case("sum of one row", lambda o, x: o.sum(x, 0, keep_dims=True), ROWS[:1], ROWS[:3], floor=1)
case("reshape to its shape", lambda o, x: o.reshape(x, [-1, 4]), normal(2, 4), normal(4, 2))
case(
    "plus a bias between reshapes",
    lambda o, x: o.add_v2(o.reshape(x, [-1, 2, 2]), WEIGHTS[0, :2]),
    ROWS,
    ROWS[:1],
)
case(
    "a constant minus dense",
    lambda o, x: o.sub(WEIGHTS[0], o.mat_mul(x, WEIGHTS)),
    ROWS[:3],
    floor=1,
)
case("dense of one column", lambda o, x: o.mat_mul(x, WEIGHTS[:1]), normal(3, 1), normal(2, 1))
case(
    "dense times zeros",
    lambda o, x: o.mul(o.mat_mul(x, WEIGHTS), f32([0, 1, 0])),
    ROWS[:3],
    ROWS[:1],
    floor=1,
)
case(
    "dense over zeros",
    lambda o, x: o.is_nan(o.real_div(o.mat_mul(x, WEIGHTS), f32([0, 1, 0]))),
    ROWS[:1],
    ROWS[2:5],
)
case(
    "written elu",
    lambda o, x: o.select(o.greater(x, 0.0), x, o.sub(o.exp(o.minimum(x, 0.0)), 1.0)),
    SWEEP,
    floor=0.1,
)
case("log of exp", lambda o, x: o.log(o.exp(x)), SWEEP[abs(SWEEP) < 80], floor=1)
case("root of a square", lambda o, x: o.sqrt(o.square(x)), MODEST[abs(MODEST) > 1e-15])
case("square of a root", lambda o, x: o.square(o.sqrt(x)), MODEST)
case("two relus", lambda o, x: o.relu6(o.relu(o.maximum(x, -1.0))), SWEEP)
case("argmax of a sigmoid", lambda o, x: o.arg_max(o.sigmoid(x), 1), f32([[30, 40, 1], [-1, 2, 0]]))
case("argmax of a relu", lambda o, x: o.arg_max(o.relu(x), 1), f32([[-3, -1, -2], [-1, 2, 0]]))
case("sorted", lambda o, x: o.top_k_v2(o.neg(x), o.size(x)), some(f32, 300), f32([0, -0.0, 0]))
case(
    "masked softmax",
    lambda o, x, m: o.softmax(o.add_v2(x, o.mul(m, -1e9))),
    (normal(2, 3), f32([[0, 1, 0], [1, 1, 1]])),
)
case(
    "softmax masked by infinity",
    lambda o, x, m: o.softmax(o.select_v2(m, x, -np.inf)),
    (normal(2, 3), [[True, False, True], [False, False, True]]),
)
case(
    "maximum masked by infinity",
    lambda o, x, m: o.exp(o.max(o.select_v2(m, x, -np.inf), 1)),
    (normal(2, 3), [[True, False, True], [False] * 3]),
)
case(
    "less than infinity",
    lambda o, x: [o.less(x, np.inf), o.equal(o.maximum(x, -np.inf), x)],
    edges(),
)
case(
    "the largest float",
    lambda o, x: [
        o.sqrt(x),
        o.log(x),
        o.rsqrt(x),
        o.tanh(x),
        o.sigmoid(x),
        o.softplus(x),
        o.floor(x),
        o.round(x),
    ],
    np.finfo(f32).max * f32([1, 0.5]),
)
case(
    "the least float",
    lambda o, x: [o.sqrt(x), o.log(x), o.rsqrt(x), o.sign(x), o.ceil(x)],
    np.finfo(f32).tiny * f32([1, 2]),
)
case(
    "mean of large integers",
    lambda o, x: o.mean(x, 0),
    i32([2**30] * 3),
    i32([-7, 2, 1]),
    i32([2**24 + 1] * 2),
)
case("product of integers", lambda o, x: o.prod(x, 0), i32([4097, 4099]), i32([2**20] * 2))
case(
    "cast out of range",
    lambda o, x: [o.cast(x, DstT=i32), o.cast(x, DstT=np.uint8)],
    f32([-1, 256, 300.5, -200]),
)


def switch(o, x, index, count, op):
    """Branch n adds n to x."""
    branches = [
        function_defs.trace(o.graph, lambda f, x, n=n: [x + n], [f32]) for n in range(count)
    ]
    return getattr(o, op)(index, [x], [f32], branches)


def switch_of_checks(o, x):
    """The branches have no results, and the second refuses a negative x."""

    def check(f, x):
        f.require(x >= 0, x, "x is negative")
        return []

    branches = [function_defs.trace(o.graph, each, [f32]) for each in (lambda f, x: [], check)]
    index = o.cast(o.gather_v2(x, 0, 0), DstT=i32)  # libtensorflow drops a constant one's checks.
    o.case(index, [x], [], branches, name=(name := o.graph._unique_name("checks")))
    with o.control_dependencies([name]):
        return o.neg(x)


for op, count in ("case", 1), ("case", 5), ("stateless_case", 2):
    case(
        f"Case, as {op} of {count}",
        lambda o, x, index, count=count, op=op: switch(o, x, index, count, op),
        *((normal(2 + index % 2), index) for index in range(-2, count + 2)),
    )
case("Case of checks", switch_of_checks, *([index, x] for x in (1.0, -1.0) for index in (0, 1)))
