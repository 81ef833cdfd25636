"""The trained and the adapted methods against their equations, written out for one task."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

import oracles
from fewmany.catalogue import method_row
from fewmany.classify.model import Model
from fewmany.functionals.metamodelnet.network import Chain
from fewmany.functionals.mfl.network import Functional
from fewmany.method import Row, Run
from fewmany.storage.weights import Weights
from helpers import make_tasks


def build(name, run, **settings):
    return Row(**method_row(name) | settings).build(run, name)


def untrained(network):
    """Random weights throughout: a new network is the identity, and would hide every fault."""
    torch.manual_seed(0)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network.eval(), Weights(network.state_dict(), {"network": network.arguments})


def against_the_rest(x, y, c):
    models = (LogisticRegression(alpha=1 / c, tol=1e-9).fit(x.double(), y == k) for k in y.unique())
    return torch.tensor(np.stack([np.r_[m.coef_[0], m.intercept_] for m in models])).float()


def linear(f, query):
    return F.normalize(query) @ f[:, :-1].T + f[:, -1]


def improved(network, support, y, c):
    x = F.normalize(support)
    f = against_the_rest(x, y, c)
    p = torch.stack([torch.cat([x[y == k].mean(0), x[y != k].mean(0)]) for k in y.unique()])
    for block in network.blocks:
        match network.form:
            case "plain":
                f = f + block[0](f)
            case "prototypes":
                f = f + block[0](torch.cat([f, p], dim=1))
            case "composite":
                f = f + block[0](f) + block[1](p)
    return f


def warp(support, labels, query):
    return (support - 1).tanh(), (query - 1).tanh()


@pytest.fixture
def task():
    return make_tasks(count=1, spread=2)[:3]


@pytest.mark.parametrize("form", ["plain", "prototypes", "composite"])
def test_mfl_averages_the_improved_classifiers_of_each_c(task, form):
    network, weights = untrained(Functional(32, form, 2, 8, 0.5, "logistic"))
    support, y, query = (part[0] for part in task)
    f = (improved(network, support, y, 1) + improved(network, support, y, 10)) / 2
    found = build("mfl", Run(functional=weights), cs=[1, 10])(*task)[0]
    torch.testing.assert_close(found, linear(f, query), atol=5e-3, rtol=0)


def test_metamodelnet_sends_two_shots_through_its_last_two_blocks(task):
    chain, weights = untrained(Chain(32, "logistic"))
    support, y, query = (part[0] for part in task)
    f = against_the_rest(F.normalize(support), y, 3)
    for block in chain.blocks[1:]:
        f = f + block(f)
    found = build("metamodelnet", Run(functional=weights), c=3)(*task)[0]
    torch.testing.assert_close(found, linear(f, query), atol=5e-3, rtol=0)


def test_bems_is_the_nearest_prototype_after_adapting(task):
    support, query = (z[0] / 5 for z in warp(*task))
    run = Run(adapt=lambda *task: [z / 5 for z in warp(*task)])
    expected = -10 * oracles.d2(query, oracles.means(support, task[1][0]))
    torch.testing.assert_close(build("bems", run)(*task)[0].softmax(1), expected.softmax(1))


def test_mfl_bems_is_soft_k_means_on_both_embeddings_with_the_functional_as_its_prior(task):
    network, weights = untrained(Functional(32, "composite", 1, 8, 0.5, "logistic"))
    support, y, query = (part[0] for part in task)
    prior = 0.3 * linear(improved(network, support, y, 10), query)
    adapted, plain = torch.cat(warp(support, y, query)), F.normalize(torch.cat([support, query]))
    parts = [
        share**0.5 * F.normalize(x - x.mean(0)) for share, x in ((0.03, adapted), (0.97, plain))
    ]
    x, weight = torch.cat(parts, dim=1), F.pad(F.one_hot(y).float(), (0, 0, 0, len(query)))
    for _ in range(11):
        centres = weight.T @ x / weight.sum(0)[:, None]
        weight[len(y) :] = (prior - 5 * oracles.d2(x[len(y) :], centres)).softmax(1)
    found = build("mfl-bems", Run(functional=weights, adapt=warp))(*task)[0]
    torch.testing.assert_close(found.softmax(1), weight[len(y) :], atol=2e-3, rtol=0)


def test_the_shipped_mfl_q_beats_prototypes():
    *task, truth = make_tasks(count=200, way=5, shot=1, queries=15, spread=1.2)
    task[0], task[2] = task[0] - 1.2, task[2] - 1.2  # as a published backbone's are centred
    ours, plain = (
        (Model.open(None).method(name)(*task).argmax(2) == truth).float().mean()
        for name in ("mfl-q", "prototype")
    )
    assert ours > plain + 0.03
