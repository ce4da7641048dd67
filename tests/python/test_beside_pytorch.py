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
