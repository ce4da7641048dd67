"""Copies straight after PyTorch's operators, while its OpenMP threads are still spinning."""

import multiprocessing

import pytest
import torch

import tensorferry as ferry


def copy_between_operators(side, rounds):
    src = torch.arange(side * side, dtype=torch.float32).reshape(side, side)
    plain, cast = torch.empty_like(src), torch.empty(side, side, dtype=torch.float64)
    for _ in range(rounds):
        src.add_(1)
        ferry.copy(plain, src)
        ferry.copy(cast, src.T)
        assert torch.equal(plain, src)
        assert torch.equal(cast, src.T.double())


@pytest.mark.parametrize(("side", "rounds"), [(301, 300), (1031, 20), (2203, 2)])
def test_copies_alternate_with_operators(side, rounds):
    copy_between_operators(side, rounds)


def test_the_team_may_change_its_size():
    threads = torch.get_num_threads()
    try:
        for count in (1, 2, 5, 2):
            torch.set_num_threads(count)
            copy_between_operators(401, 30)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)


def copy_with_no_operator(src):
    dst = torch.empty_like(src)
    for _ in range(300):
        ferry.copy(dst, src)
    assert (dst.numpy() == src.numpy()).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_team():
    src = torch.rand(1 << 19)
    copy_between_operators(401, 300)
    child = multiprocessing.get_context("fork").Process(target=copy_with_no_operator, args=[src])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("length", [4, 5 << 20])
@pytest.mark.parametrize(
    "write",
    [
        lambda dst, src: ferry.copy(dst, src),
        lambda dst, src: ferry.copy_batch([(dst[1:], src[1:])]),
        lambda dst, src: ferry.fill(dst.detach(), 2),
        lambda dst, src: ferry.scatter(dst, src[:1], [0]),
        lambda dst, src: ferry.open(memoryview(ferry.serialize({"x": src}))).load_into({"x": dst}),
    ],
)
def test_a_write_between_forward_and_backward_gets_pytorchs_error(write, length):
    weight, other = (torch.nn.Parameter(torch.ones(length)) for _ in range(2))
    spoilt, sound = weight.square().sum(), other.square().sum()
    write(weight, other)
    sound.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spoilt.backward()
    with torch.inference_mode():
        untracked = torch.zeros(length)
    write(untracked, other)
    assert untracked.any()
