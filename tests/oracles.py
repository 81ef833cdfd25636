"""Plain versions of the methods, for one task at a time, written from their definitions.

They share no code with the library. The tests compare with them, and the benchmarks time BEMS's.
"""

import torch
import torch.nn.functional as F
from torch import nn


def means(x, y):
    return torch.stack([x[y == c].mean(0) for c in range(y.max() + 1)])


def d2(a, b):
    return (a[:, None] - b).square().sum(2)


def isda_bound(z, p, weight, bias, alpha):
    """The More Shots term, with each class's covariance formed in full."""
    assigned, total = p.argmax(1), 0
    v = weight[:, None] - weight  # v[k, j]
    for c in assigned.unique():
        own = z[assigned == c]
        centred = own.detach() - own.detach().mean(0)
        spread = (v @ (centred.T @ centred / len(own)) * v).sum(2)
        exponent = torch.einsum("kjd,nd->nkj", v, own) + (bias[:, None] - bias) + alpha / 2 * spread
        total = total + (p[assigned == c] * exponent.logsumexp(1)).sum()
    return total / len(z)


def seeded_linear(inputs, outputs, generator):
    layer = nn.Linear(inputs, outputs)
    layer.weight.data = (
        (2 * torch.rand(inputs, outputs, generator=generator) - 1) / inputs**0.5
    ).T.contiguous()
    layer.bias.data = (2 * torch.rand(outputs, generator=generator) - 1) / inputs**0.5
    return layer


def by_value(support, labels, query):
    """A task with its points sorted, and its classes numbered as they then appear.

    BEMS and ESFR draw their random numbers in this order, and their oracles in the order given.
    """
    known = sorted(zip(support.tolist(), labels.tolist(), strict=True))
    names = list(dict.fromkeys(label for _, label in known))
    return (
        support.new_tensor([point for point, _ in known]),
        torch.tensor([names.index(label) for _, label in known]),
        query.new_tensor(sorted(query.tolist())),
    )


def sorted_batch(*batch):
    tasks = [by_value(*task) for task in zip(*batch, strict=True)]
    return [torch.stack(part) for part in zip(*tasks, strict=True)]


def bems(settings, support, labels, query):
    """Z for the support and the queries, at full width."""
    generator, x, n = (
        torch.Generator().manual_seed(settings.seed),
        torch.cat([support, query]),
        len(support),
    )
    width, ways = x.shape[1], int(labels.max()) + 1
    sizes = ((width, width // 2), (width // 2, width), (width, ways))
    first, second, head = (seeded_linear(*size, generator) for size in sizes)
    groups = [{"params": layer.parameters()} for layer in (first, second, head)]
    if not settings.head_decay:
        groups[2]["weight_decay"] = 0
    optimiser = torch.optim.Adam(groups, settings.learning_rate, weight_decay=settings.weight_decay)

    def g(mask):
        z = second(first(x).relu() * mask)
        return (F.normalize(z) if settings.normalise else z).split([n, len(query)])

    for step in range(1, settings.steps + 1):
        kept = torch.rand(len(x), width // 2, generator=generator) >= settings.dropout
        zs, zq = g(kept / (1 - settings.dropout))
        pseudo = (-settings.temperature * d2(zq, means(zs, labels))).softmax(1)
        alpha = settings.t * step / settings.steps
        scaled = (settings.logit_scale * head.weight, settings.logit_scale * head.bias, alpha)
        on_support = isda_bound(zs, F.one_hot(labels).float(), *scaled)
        on_queries = isda_bound(
            zq, pseudo if settings.pseudo_gradient else pseudo.detach(), *scaled
        )
        loss = (
            settings.lambda_support * (support @ support.T - zs @ zs.T).square().sum()
            + settings.lambda_query * (query @ query.T - zq @ zq.T).square().sum()
            + settings.shots_weight * (on_support + on_queries)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return [z.detach() for z in g(1)]


def soft_kmeans(s, y, q, temperature, steps):
    s, q = F.normalize(s), F.normalize(q)
    centre = torch.cat([s, q]).mean(0)
    s, q = F.normalize(s - centre), F.normalize(q - centre)
    c = means(s, y)
    for _ in range(steps):
        p = torch.cat([F.one_hot(y), (-temperature * d2(q, c)).softmax(1)])
        c = p.T @ torch.cat([s, q]) / p.sum(0)[:, None]
    return -temperature * d2(q, c)


def _rectified(s, y, q):
    s, q = F.normalize(s), F.normalize(q)
    q = q + s.mean(0) - q.mean(0)
    x = torch.cat([s, q])
    p = (10 * F.normalize(x) @ F.normalize(means(s, y)).T).softmax(1)
    return q, torch.stack([(p[:, [k]] * x)[p.argmax(1) == k].mean(0) for k in range(p.shape[1])])


def bd_cspn(s, y, q):
    return -10 * d2(*_rectified(s, y, q))


def laplacianshot(s, y, q, weight):
    q, c = _rectified(s, y, q)
    links = torch.zeros(len(q), len(q))
    for i, row in enumerate(d2(q, q)):
        links[i, row.argsort()[1:3]] = 1
    scores = -d2(q, c)
    for _ in range(20):
        scores = -d2(q, c) + weight * links @ scores.softmax(1)
    return scores


def tim(s, y, q):
    s, q, members = F.normalize(s), F.normalize(q), F.one_hot(y)
    w, a, b = means(s, y), 0.1 / 1.1, len(s) / len(q)
    for _ in range(150):
        ps, pq = (-7.5 * d2(s, w)).softmax(1), (-7.5 * d2(q, w)).softmax(1)
        target = F.normalize(pq**1.1 / (pq**1.1).sum(0).sqrt(), p=1)
        pull = a * ((members - ps)[..., None] * (s[:, None] - w)).sum(0)
        pull += b * ((target - pq)[..., None] * (q[:, None] - w)).sum(0)
        w = w + pull / (a * members.sum(0) + b * target.sum(0))[:, None]
    return -7.5 * d2(q, w)


def alpha_tim(s, y, q, alpha, steps):
    s, q = F.normalize(s), F.normalize(q)
    w = means(s, y).requires_grad_()
    optimiser = torch.optim.Adam([w], 1e-4)

    def entropy(p):
        return (1 - p.pow(alpha).sum(-1)) / (alpha - 1)

    for _ in range(steps):
        p = (-7.5 * d2(q, w)).softmax(1)
        optimiser.zero_grad()
        (F.cross_entropy(-7.5 * d2(s, w), y) - entropy(p.mean(0)) + entropy(p).mean()).backward()
        optimiser.step()
    return -7.5 * d2(q, w.detach())


def pt_map(s, y, q):
    s, q = (F.normalize((x.double() + 1e-6).sqrt()) for x in (s, q))
    s, q = F.normalize(s - s.mean(0)), F.normalize(q - q.mean(0))
    c = means(s, y)

    def transport():
        plan = (-10 * d2(q, c)).exp()
        for _ in range(1000):
            before = plan.sum(1)
            plan = plan / before[:, None]
            plan = plan * len(q) / len(c) / plan.sum(0)
            if (plan.sum(1) - before).abs().max() < 1e-6:
                break
        return plan

    for _ in range(20):
        p = torch.cat([F.one_hot(y), transport()])
        c = c + 0.2 * (p.T @ torch.cat([s, q]) / p.sum(0)[:, None] - c)
    return transport().log().float()


def baseline(s, y, q):
    head, generator = nn.Linear(s.shape[1], int(y.max()) + 1), torch.Generator().manual_seed(0)
    head.weight.data.zero_(), head.bias.data.zero_()
    optimiser = torch.optim.SGD(
        head.parameters(), 0.01, momentum=0.9, dampening=0.9, weight_decay=1e-3
    )
    for _ in range(100):
        for batch in torch.randperm(len(s), generator=generator).split(4):
            optimiser.zero_grad()
            F.cross_entropy(head(s[batch]), y[batch]).backward()
            optimiser.step()
    return head(q).detach()


def esfr(s, y, q, networks):
    q = q + s.mean(0) - q.mean(0)
    x = F.normalize(torch.cat([s, q]) - torch.cat([s, q]).mean(0))
    outputs = []
    for seed in range(networks):
        generator = torch.Generator().manual_seed(seed)
        dense = [seeded_linear(x.shape[1], x.shape[1], generator) for _ in range(4)]
        for layer in dense:
            layer.weight.data *= 3**0.5
            layer.bias.data.zero_()
        g = nn.Sequential(*(part for layer in dense for part in (layer, nn.ReLU())))
        optimiser, before = torch.optim.Adam(g.parameters(), 1e-3), torch.inf
        for step in range(1, 101):
            out = g(x * (torch.rand(x.shape, generator=generator) < 0.5) / 0.5)
            optimiser.zero_grad()
            (-F.cosine_similarity(x, out - out.mean(0)).mean()).backward()
            optimiser.step()
            if step % 2 == 0:
                hidden = g[:4](x).detach()
                r = d2(hidden, hidden).sqrt().sort().values[:, 1:21]
                if (now := (-20 / (r / r[:, -1:]).log().sum(1)).mean()) > before:
                    break
                before = now
        outputs.append(F.normalize(g(x)).detach())
    s, q = F.normalize(sum(outputs)).split([len(s), len(q)])
    p = (10 * q @ F.normalize(means(s, y)).T).softmax(1)
    weights = torch.cat([F.one_hot(y), p * F.one_hot(p.argmax(1), p.shape[1])])
    q = q + s.mean(0) - q.mean(0)
    return -10 * d2(q, weights.T @ torch.cat([s, q]) / weights.sum(0)[:, None])
