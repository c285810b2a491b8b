"""What is served and what is learned, against Algorithm 1 as `model/algorithm.py` states it."""

import numpy as np
import pytest
import torch

from h2n.model import algorithm
from h2n.model.algorithm import Arm, Category, Model
from h2n.model.trace import read_traces
from h2n.policy import decisions as policy
from h2n.recommend import Stages, rank_batch
from h2n.retrieval.candidates import Query
from h2n.retrieval.pool import find_pool
from h2n.schema.records import Label, Request
from h2n.scoring.batched.networks import Batch
from h2n.scoring.batched.scorer import TorchScorer
from h2n.scoring.kernel.scorer import KernelScorer
from h2n.training.adam import Adam
from h2n.training.category_losses import CategoryLosses
from h2n.training.learner import Learner
from tests.library.shops import contexts, frozen, history_shop, raw_shop, scores, trained, vector_items

FILTERED = {"filter": "always", "shortlist": 0}
SHAPES = {
    "default": {"advanced": FILTERED},
    "deep": {"advanced": FILTERED | {"depth": 3}},
    "full": {"advanced": FILTERED | {"covariance": "full", "width": 6}},
    "paper": {"preset": "paper"},
    "paper, full": {"preset": "paper", "advanced": {"covariance": "full", "width": 6, "ridge": 0.01}},
}


def model_of(snapshot):
    tuning, sums = snapshot.settings.tuning, torch.from_numpy(snapshot.arrays["covariance"])
    identity = torch.eye(len(sums)) if sums.ndim == 2 else 1
    covariance = sums + (tuning.ridge + snapshot.totals.history_weight) * snapshot.totals.label_scale(tuning) * identity
    return Model(*map(snapshot.network, ("exploitation0", "exploration0", "arm")), covariance)


def stages_of(state, kind=TorchScorer):
    return Stages(kind(state.settings, state.snapshot, state.catalog.view()))


def contexts_of(stages, request):
    block, visitors = stages.encode([Query(request, None, 1, None)])
    return stages.snapshot.inputs.contexts(block.to(stages.snapshot.device)), visitors[0]


def categories_of(bandit, request):
    """Line 4. The paper's inputs are made here from the items, and those of `default` by its layout."""
    state, view = bandit._state, bandit._state.catalog.view()
    is_paper, leaves, found = state.settings.preset == "paper", view.tree.leaves, {}
    stages = stages_of(state)
    (contexts, visitor), networks = contexts_of(stages, request), stages.scorer.networks
    batch = Batch(contexts)
    for leaf in leaves.nodes.tolist():
        rows = leaves.children_of(leaf)
        items = [item for item in map(view.items.item, rows) if request.only is None or item.id in request.only]
        if is_paper:
            x = torch.nn.functional.normalize(torch.tensor([[*request.context, *i.features, 0.01] for i in items]))
            arms, nu, prior = list(map(Arm, x)), algorithm.representation(x), 0.0
        else:
            matrix = stages.describer.matrix(request, stages.profile(request), visitor, rows, view.count, False)
            signals = torch.from_numpy(matrix[None, :, -2 - len(state.snapshot.signals) : -2])
            x, priors = (part[0] for part in networks.arm_inputs(contexts, torch.from_numpy(rows)[None], signals))
            arms = list(map(Arm, x, priors.tolist(), matrix[:, -2].tolist()))
            nu, prior = (part[0, 0] for part in networks.node_inputs(batch, 0, torch.tensor([[leaf]])))
        found[leaves.names[leaf]] = Category(
            nu, dict(zip((item.id for item in items), arms, strict=True)), float(prior)
        )
    return found


def assert_serves_algorithm_1(bandit, request):
    state, categories = bandit._state, categories_of(bandit, request)
    model, alpha = model_of(state.snapshot), state.settings.bonus_weight
    alpha *= state.snapshot.totals.spread(state.settings.tuning)
    best, pseudo_rewards = algorithm.choose(categories, model, state.settings.top_categories, alpha)

    decision = frozen(bandit, [request])[0]
    assert (decision.items[0].id, decision.selected_categories) == (best, list(pseudo_rewards))
    is_paper = state.settings.preset == "paper"
    width = (
        len(categories[decision.selected_categories[0]].nu)
        if is_paper
        else state.catalog.view().tree.leaves.summary.width
    )
    trace = read_traces([decision.trace], width)[2]
    assert trace.pseudo_rewards.tolist() == pytest.approx(list(pseudo_rewards.values()), abs=1e-4)
    if is_paper:
        np.testing.assert_allclose(trace.summaries, [categories[c].nu for c in pseudo_rewards], rtol=0.01, atol=1e-5)

    nodes = frozen(bandit, [Request(request.context, request.user_id, only=request.only, debug=True)])[0].debug
    served = {node["name"]: node["exploitation"] + node["exploration"] for node in nodes["categories"]}
    assert served == pytest.approx({name: algorithm.F_C(c, model) for name, c in categories.items()}, abs=1e-4)
    served = scores(bandit, request.context, request.user_id)
    for item_id, arm in categories[decision.selected_categories[-1]].arms.items():
        wanted = np.clip(algorithm.f_A(arm, model), 0, 1), algorithm.UCB(arm, model, alpha)
        assert served[item_id] == pytest.approx(wanted, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_model_serves_algorithm_1(shape):
    bandit = trained(40, epsilon=0, top_categories=2, **SHAPES[shape])
    only = [item.id for item in vector_items(25)] if "paper" in shape else None
    for number, context in enumerate(contexts(3)):
        assert_serves_algorithm_1(bandit, Request(context, f"u{number}", only=only))


@pytest.mark.parametrize("has_kernel", [True, False])
def test_both_scorers_serve_algorithm_1_on_raw_features(monkeypatch, has_kernel):
    monkeypatch.setattr(policy, "has_kernel", lambda _: has_kernel)
    bandit, situations = raw_shop(epsilon=0, top_categories=2, advanced=FILTERED)
    for context in situations[:2]:
        assert_serves_algorithm_1(bandit, Request(context, "u1"))


@pytest.mark.parametrize("kind", [KernelScorer, TorchScorer])
def test_both_scorers_serve_algorithm_1_with_a_history(kind):
    bandit = history_shop(advanced=FILTERED | {"leaf_size": None})
    state = bandit._state
    state.learner.counts.totals.history_weight = 0.5  # so that the network has a say
    state.catch_up()
    stages, model = stages_of(state, kind), model_of(state.snapshot)
    for user in ("u0", "u39", "stranger"):
        request = Request(None, user, history=state.histories.get(user), time=400)
        pool = find_pool(stages.catalog, request)
        query = Query(request, pool, pool.count, pool.rows, stages.profile(request))
        found = rank_batch(stages, [query], lambda _: None)[0].scores
        arms = {key: arm for each in categories_of(bandit, request).values() for key, arm in each.arms.items()}
        for at in range(0, len(found.rows), 60):
            arm = arms[stages.catalog.items.ids[found.rows[at]]]
            wanted = algorithm.f_A(arm, model), algorithm.UCB(arm, model, stages.scorer.alpha)
            assert (found.expected[at], found.bonus[at]) == pytest.approx(wanted, rel=1e-3, abs=1e-5)


def test_the_default_inputs_are_those_that_stored_models_were_trained_on():
    bandit = trained(12, epsilon=0, advanced=FILTERED)
    snapshot, request = bandit._state.snapshot, Request(contexts(1)[0], "u1")
    own, query = (part[0] for part in contexts_of(stages_of(bandit._state), request)[0])
    arms = [arm for category in categories_of(bandit, request).values() for arm in category.arms.values()]
    assert torch.stack([arm.x[-4:] for arm in arms]).any(0).all()
    for arm in arms:
        item, signals = arm.x[16:32] / 0.3, arm.x[-4:]
        dot = (query @ item)[None]
        torch.testing.assert_close(
            arm.x, torch.cat([0.3 * own, 0.3 * item, 2 * query * item, dot, torch.ones(1), signals])
        )
        assert arm.prior == pytest.approx(
            float(0.6 * signals[0] + 0.4 * signals[3] + snapshot.totals.mean_reward * dot), abs=1e-5
        )


@pytest.mark.parametrize("shape", ["paper", "paper, full"])
def test_a_shown_arm_enters_the_covariance_as_in_line_12(shape):
    bandit, request = trained(20, epsilon=0, **SHAPES[shape]), Request(contexts(1)[0])
    bandit._state.catch_up()
    before, categories = model_of(bandit._state.snapshot), categories_of(bandit, request)
    item = bandit.recommend(request.context).items[0].item
    bandit._state.catch_up()
    wanted = algorithm.next_Sigma(before.Sigma, categories[item.categories[0]].arms[item.id].x, before.theta_A)
    torch.testing.assert_close(
        model_of(bandit._state.snapshot).Sigma - before.Sigma, wanted - before.Sigma, atol=1e-7, rtol=1e-4
    )


@pytest.fixture
def steps(monkeypatch):
    """Call it to stop all training. It returns a list that takes the gradients of each step from then on."""

    def start():
        taken = []
        monkeypatch.setattr(Adam, "step", lambda _, gradients, __: taken.append([each.clone() for each in gradients]))
        return taken

    return start


def slope(loss, weights, *arguments):
    leaves = [weight.clone().requires_grad_() for weight in weights]
    return list(torch.autograd.grad(loss(leaves, *arguments), leaves))


def test_the_arm_network_descends_the_papers_loss(steps):
    bandit, item, context = trained(20, preset="paper"), vector_items(1)[0], contexts(1)[0]
    snapshot, taken = bandit._state.snapshot, steps()
    learner = Learner(snapshot.settings, snapshot.device, snapshot)
    learner.learn([Label(context, None, item, 1.0)])
    untrained = trained(20, rounds=1, preset="paper")._state.snapshot.network("arm")
    x = torch.nn.functional.normalize(torch.tensor([[*context, *item.features, 0.01]]))
    wanted = slope(algorithm.L_A, snapshot.network("arm"), x, torch.ones(1), 100 * 0.0001, untrained)
    torch.testing.assert_close(taken[0][:2], wanted)


def test_the_category_networks_descend_the_papers_losses(steps):
    snapshot = trained(20, preset="paper")._state.snapshot
    model, taken, tuning = model_of(snapshot), steps(), snapshot.settings.tuning
    nu, pseudo_reward = torch.rand(1, 18, generator=torch.Generator().manual_seed(0)), torch.tensor([0.7])
    losses = CategoryLosses(0, snapshot.arrays, tuning, 0, snapshot.device)
    losses.add(nu, pseudo_reward)
    losses.train(tuning, np.random.default_rng(0))
    wanted = [
        slope(algorithm.L_C1, model.theta_C1, nu, pseudo_reward),
        slope(algorithm.L_C2, model.theta_C2, nu, pseudo_reward, model.theta_C1),
    ]
    torch.testing.assert_close(taken, wanted)
