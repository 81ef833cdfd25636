"""Functionals learn, resume exactly, and fail when they diverge."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from fewmany.functionals.metamodelnet.network import Chain
from fewmany.functionals.mfl.network import Branch, Functional
from fewmany.functionals.mfl_multiclass.learner import MulticlassLearner
from fewmany.method import Run
from fewmany.methods.mfl_q import MFLQ
from fewmany.runtime.errors import FewmanyError
from fewmany.training import loop as fitting
from fewmany.tuples.layout import unit_base
from fewmany.tuples.stream import TupleStream
from helpers import PARAMS, make_tasks, train

LEARNERS = ["mfl", "mfl-p-iu3", "commfl-iu3", "commfl-iu3-3way", "metamodelnet", "mfl-q"]


@pytest.mark.parametrize("name", LEARNERS[:4])
def test_the_error_to_the_many_shot_classifier_falls(name, embeddings, tuples, tmp_path):
    curve = train(
        name, embeddings, tuples, tmp_path, steps=300, validations=10, learning_rate=0.02, dropout=0
    ).about["curve"]
    assert curve[-1]["loss"] < 0.95 * curve[0]["loss"]


@pytest.mark.parametrize("name", ["mfl", "commfl-iu3", "metamodelnet"])
def test_a_trained_functional_moves_classifiers_toward_the_many_shot_ones(
    name, embeddings, tuples, tmp_path
):
    quick = {"steps": 150, "batch_size": 64, "learning_rate": 0.02, "validations": 1}
    whole = {} if name == "metamodelnet" else {"dropout": 0}
    weights = train(name, embeddings, tuples, tmp_path, **quick, **whole)
    batch = next(TupleStream(tuples, unit_base(embeddings), 256, prototypes=True).batches(9))
    if name == "metamodelnet":
        moved = weights.restore(Chain)(batch.few_shot, batch.shots)
    else:
        moved = weights.restore(Functional)(batch.few_shot, batch.prototypes)[-1]
    before, after = ((f - batch.many_shot).square().mean() for f in (batch.few_shot, moved))
    assert after < 0.8 * before


def test_mfl_q_learns_to_make_the_truth_likelier_on_other_classes(embeddings, tmp_path):
    *task, truth = make_tasks(count=100, way=5, shot=1, queries=15, spread=1.2)
    mean, errors = torch.from_numpy(embeddings.read("base/mean")), []
    for steps, rate in ((1, 1e-9), (60, 0.005)):
        changes = {"steps": steps, "learning_rate": rate, "validations": 1}
        weights = train("mfl-q", embeddings, None, tmp_path / str(steps), **changes)
        scores = MFLQ(run=Run(mean, functional=weights))(*task)
        errors.append(torch.nn.functional.cross_entropy(scores.mT, truth.long()))
    assert errors[1] < 0.95 * errors[0]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_resumed_run_ends_as_an_unbroken_one(
    name, embeddings, tuples, tmp_path, monkeypatch, capsys
):
    unbroken = train(name, embeddings, tuples, tmp_path / "a", validations=3)
    save = fitting._save

    def save_and_die(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "_save", save_and_die)
        train(name, embeddings, tuples, tmp_path / "b", validations=3)
    resumed = train(name, embeddings, tuples, tmp_path / "b", validations=3)
    assert "Resuming from step 4" in capsys.readouterr().err
    assert resumed.about == unbroken.about
    torch.testing.assert_close(resumed.tensors, unbroken.tensors, atol=0, rtol=0)


def test_the_checkpoint_that_validates_best_is_kept(tmp_path):
    network, scores, seen = torch.nn.Linear(1, 1), iter([1.0, 3.0, 2.0]), []

    def validate():
        seen.append(network.bias.item())
        return next(scores)

    def losses(first):
        while True:
            yield network.bias.sum()

    schedule = fitting.Schedule(steps=3, rounds=3, rate=lambda _: 1.0, seed=0)
    fitting.fit(
        network, torch.optim.SGD(network.parameters()), losses, validate, schedule, tmp_path
    )
    assert network.bias.item() == seen[1] != seen[2]


def test_divergence_is_an_error(embeddings, tuples, tmp_path):
    with pytest.raises(FewmanyError, match="diverged"):
        train("mfl", embeddings, tuples, tmp_path, optimiser="sgd", learning_rate=1e12)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.9])
def test_a_branch_is_torchs_own_layers_with_some_units_dropped(share):
    torch.manual_seed(0)
    branch, x = Branch(5, 40, 3, share), torch.randn(64, 5) + 1
    torch.nn.init.normal_(branch.last.weight)
    plain = copy.deepcopy(branch)
    ours = branch(x)
    ours.square().sum().backward()
    kept = branch.last.weight.grad.any(0)
    assert kept.sum() == round(40 * (1 - share))
    theirs = plain.last(plain.first(x) * kept / (1 - share))
    theirs.square().sum().backward()
    torch.testing.assert_close(ours, theirs)
    for a, b in zip(branch.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, atol=1e-3, rtol=1e-4)
    with torch.no_grad():  # every unit gets its turn, and learns its statistics
        mean = torch.stack([branch(x) for _ in range(3000)]).mean(0)
        assert (mean - branch.eval()(x)).norm() < 0.1 * mean.norm()


def matrices(weights):
    return [matrix for matrix in weights.tensors.values() if matrix.ndim == 2 and matrix.numel()]


@pytest.mark.parametrize("name", LEARNERS)
def test_no_layer_is_dead(name, embeddings, tuples, tmp_path):
    """Nothing but its gradient moves a layer."""
    before, after = (
        train(name, embeddings, tuples, tmp_path / str(rate), learning_rate=rate, validations=1)
        for rate in (1e-12, 0.01)
    )
    for start, end in zip(matrices(before), matrices(after), strict=True):
        assert (end - start).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("name", "term"), [("metamodelnet", "classification_weight"), ("mfl-q", "regret")]
)
def test_no_term_of_a_loss_is_dead(name, term, embeddings, tuples, tmp_path):
    start, whole, without = (
        torch.cat(
            [
                m.flatten()
                for m in matrices(
                    train(name, embeddings, tuples, tmp_path / str(i), validations=1, **changes)
                )
            ]
        )
        for i, changes in enumerate([{"learning_rate": 1e-12}, {}, {term: 0}])
    )
    assert (whole - without).norm() > 0.25 * (whole - start).norm()


def test_no_gradient_passes_between_blocks():
    network = Functional(4, "composite", 2, 8, 0.0, "logistic")
    network(torch.randn(6, 5), torch.randn(6, 8))[-1].square().sum().backward()
    assert all(p.grad is None for p in network.blocks[0].parameters())
    assert all(p.grad is not None for p in network.blocks[1].parameters())


def test_multiclass_tuples_are_scikit_learns_and_fresh_in_each_round(embeddings):
    base, labels = torch.from_numpy(unit_base(embeddings)), embeddings.read("base/labels")
    own = {
        "form": "plain",
        "blocks": 1,
        "ways": 3,
        "episodes": 1,
        "sets": 1,
        "batch_size": 4,
    }
    learner = MulticlassLearner(**PARAMS["train"]["shared"] | own)
    episode = partial(
        learner._episode, base, [np.flatnonzero(labels == c) for c in range(8)], [10], 1
    )
    batches = learner._batches(base, episode, per_round=2, first=0)
    (few_shot, prototypes, target), same, fresh = next(batches), next(batches), next(batches)
    model = LogisticRegression(alpha=0.1, tol=1e-9).fit(
        prototypes[0].view(3, -1).double(), [0, 1, 2]
    )
    np.testing.assert_allclose(
        few_shot[0].view(3, -1), np.c_[model.coef_, model.intercept_], atol=1e-3
    )
    assert torch.equal(same[2], target) and not torch.equal(fresh[2], target)


def test_a_multiclass_functional_aims_at_the_same_c_as_the_two_class_ones(
    embeddings, make_tuples, tmp_path
):
    tuples = make_tuples(many_shot_c=3)
    usual, same, other = (
        train("mfl-3way", embeddings, tuples, tmp_path / str(c), many_shot_c=c).about["curve"]
        for c in (None, 3, 10)
    )
    assert usual == same != other


@pytest.mark.parametrize("name", ["commfl-iu3", "metamodelnet", "mfl-3way"])
def test_the_papers_optimiser_trains_every_block(name, embeddings, tuples, tmp_path):
    weights = train(name, embeddings, tuples, tmp_path, optimiser="sgd", validations=1)
    assert all(matrix.any() for matrix in matrices(weights))  # each block's last one starts at zero
