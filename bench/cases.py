"""Lists of copies, for the series that are summed up in one line."""

import math
import random

from bench.measure import KIB
from bench.transfers import Copy

# The 8-bit floats are left out: PyTorch casts them so slowly that they would swamp any mean.
_ITEM_SIZES = {
    "u8": 1,
    "i8": 1,
    "i16": 2,
    "i32": 4,
    "i64": 8,
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
}


def _next_prime(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def _random_copy(draw: random.Random) -> Copy:
    src_dtype = draw.choice(list(_ITEM_SIZES))
    dst_dtype = src_dtype if draw.random() < 0.4 else draw.choice(list(_ITEM_SIZES))
    item_size = max(_ITEM_SIZES[src_dtype], _ITEM_SIZES[dst_dtype])
    elements = 16 * KIB * 2 ** draw.uniform(0, 11) / item_size
    shares = [draw.uniform(0.2, 1) for _ in range(draw.randint(1, 5))]
    extents = [max(2, round(elements ** (share / sum(shares)))) for share in shares]
    shape = [_next_prime(extent) if draw.random() < 0.5 else extent for extent in extents]
    return Copy(shape, src_dtype, dst_dtype, draw.sample(range(len(shape)), len(shape)))


def random_copies(seed: int) -> list[Copy]:
    """Copies of about 16 KiB to 32 MiB, in 1 to 5 permuted axes. Half the extents are prime."""
    draw = random.Random(seed)
    return [_random_copy(draw) for _ in range(60)]


def plain_copies(seed: int) -> list[Copy]:
    """A copy in each half octave from 16 KiB to 8 MiB, with no change of layout or dtype."""
    draw = random.Random(seed)
    sizes = [16 * KIB * 2 ** ((step + draw.random()) / 2) for step in range(18)]
    return [Copy([round(size / 4)], "f32", "f32") for size in sizes]


def saturating_casts(seed: int) -> list[Copy]:
    """From each floating type to each integer one, with 16 Ki to 4 Mi elements."""
    draw = random.Random(seed)
    return [
        Copy([round(16 * KIB * 2 ** draw.uniform(0, 8))], src_dtype, dst_dtype)
        for src_dtype in ("f16", "bf16", "f32", "f64")
        for dst_dtype in ("u8", "i8", "i16", "i32", "i64")
    ]


BY_NAME = {"random": random_copies, "plain": plain_copies, "saturating": saturating_casts}
