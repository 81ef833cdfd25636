"""Batched BEMS against a plain version, and its bound against sampling."""

import pytest
import torch
import torch.nn.functional as F

import oracles
from fewmany.adaptation.loss import more_shots
from fewmany.adaptation.training import Adapt, adapt
from fewmany.catalogue import ADAPTATIONS
from fewmany.geometry import in_span, unit
from fewmany.runtime.errors import FewmanyError
from fewmany.storage.migrations import EARLY_BEMS
from helpers import PARAMS, make_tasks


def settings(**changes):
    return Adapt(**PARAMS["adapt"]["shared"] | {"steps": 25} | changes)


def task_batch(**shape):
    support, labels, query, _ = make_tasks(**shape)
    return unit(support - 1), labels, unit(query - 1)


@pytest.fixture
def problem():
    generator = torch.Generator().manual_seed(0)
    z, weight, bias = (
        torch.randn(*shape, generator=generator) for shape in ((30, 6), (4, 6), (4,))
    )
    return z, torch.randn(30, 4, generator=generator).mul(2).softmax(1), weight / 2, bias


def bound(z, p, weight, bias, alpha):
    return more_shots(z[None], p[None], weight[None], bias[None, :, None], alpha)[0]


def test_without_augmentation_the_bound_is_the_cross_entropy(problem):
    z, p, weight, bias = problem
    torch.testing.assert_close(bound(*problem, 0), F.cross_entropy(z @ weight.T + bias, p))


@pytest.mark.parametrize("alpha", [0.01, 0.5, 3])
def test_the_bound_lies_above_the_sampled_loss(problem, alpha):
    z, p, weight, bias = problem
    generator, losses = torch.Generator().manual_seed(1), []
    for i in range(len(z)):
        own = z[p.argmax(1) == p[i].argmax()]
        noise = (
            torch.randn(4000, len(own), generator=generator)
            @ (own - own.mean(0))
            * (alpha / len(own)) ** 0.5
        )
        samples = z[i] + torch.cat([noise, -noise])
        losses.append(F.cross_entropy(samples @ weight.T + bias, p[i].expand(8000, -1)))
    assert bound(*problem, 0) < torch.stack(losses).mean() < bound(*problem, alpha)
    torch.testing.assert_close(bound(*problem, alpha), oracles.isda_bound(*problem, alpha))


@pytest.mark.parametrize("shot", [1, 3])
@pytest.mark.parametrize(
    "changes", [{}, {"normalise": False, "pseudo_gradient": True, **EARLY_BEMS}]
)
def test_a_batch_agrees_with_the_plain_version(shot, changes):
    chosen = settings(width="full", hidden=None, **changes)
    batch = oracles.sorted_batch(*task_batch(count=3, shot=shot))
    ours = torch.cat(adapt(chosen, *batch), dim=1)
    for index, task in enumerate(zip(*batch, strict=True)):
        torch.testing.assert_close(
            ours[index], torch.cat(oracles.bems(chosen, *task)), atol=2e-3, rtol=0
        )


def test_a_task_does_not_depend_on_its_batch():
    batch = task_batch(width=64)
    alone = adapt(settings(), *(part[2:3] for part in batch))
    torch.testing.assert_close(adapt(settings(), *batch)[1][2], alone[1][0], atol=1e-4, rtol=0)


def test_the_span_keeps_every_inner_product_also_of_repeated_points():
    support, _, query = task_batch(width=200)
    query[:, :5] = support[:, :1]
    before, after = torch.cat([support, query], dim=1), torch.cat(in_span(support, query), dim=1)
    assert after.shape[2] == 30
    torch.testing.assert_close(after @ after.mT, before @ before.mT, atol=2e-5, rtol=0)


def test_every_ablation_is_a_different_loss():
    batch = task_batch(count=1)
    found = {adapt(settings(**changes), *batch)[1].sum().item() for changes in ADAPTATIONS.values()}
    assert len(found) == len(ADAPTATIONS)


def moved_without(changes, **common):
    """How far the queries' cosines move when a part is left out, in their own spread."""
    batch = task_batch(count=2, way=5, shot=5, queries=15, width=128, spread=2.5)
    whole, less = (adapt(settings(steps=100, **common | own), *batch)[1] for own in ({}, changes))
    return (whole @ whole.mT - less @ less.mT).std() / (whole @ whole.mT).std()


PARTS = [
    {"lambda_support": 0},
    {"lambda_query": 0},
    {"support_term": "none"},
    {"query_term": "none"},
    {"t": 0},
]


@pytest.mark.parametrize("changes", PARTS, ids=lambda changes: next(iter(changes)))
def test_no_part_of_the_loss_is_dead(changes):
    assert moved_without(changes) > 0.25


def test_that_measure_knows_a_dead_part():
    assert moved_without({"t": 0}, **EARLY_BEMS) < 0.25


def test_divergence_is_an_error():
    with pytest.raises(FewmanyError, match="diverged"):
        adapt(settings(learning_rate=1e20, normalise=False), *task_batch())
