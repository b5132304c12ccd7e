"""The parts are ``accuracy``, ``finishing``, ``adam`` and ``recovery``."""

import sys
from itertools import product

import numpy as np

import fmlm
from benchmarks.engines import Metered, header, row
from benchmarks.privacy import error, joined, private_fit, private_sites, tables
from benchmarks.privacy.adam import private_adam
from fmlm.federated import Limits, Site, ThreadEngine

SEEDS = range(5)


def alone(train, seed):
    models = {site: fmlm.LMRegressor(random_state=seed).fit(*rows) for site, rows in train.items()}
    return lambda X, site: models[site].predict(X)


def accuracy():
    budgets = [(1, True), (3, True), (8, True), (8, False)]
    header(
        "Rows a site", "Each alone", "Exact, pooled", "ε = 1", "ε = 3", "ε = 8", "ε = 8, no peers"
    )
    for rows in (150, 500, 2000):
        errors = []
        for seed in SEEDS:
            train, test = tables("beijing_air", rows, seed)
            pooled = fmlm.LMRegressor(random_state=seed).fit(*joined(train))
            models = [alone(train, seed), lambda X, _, pooled=pooled: pooled.predict(X)]
            models += [private_fit(train, seed, *budget).predict for budget in budgets]
            errors.append([error(model, test) for model in models])
        row(rows, *np.mean(errors, axis=0))


def finishing():
    header("Table", "Rows a site", "Shared", "Finished", "Finished, at the worst site")
    sizes = [("beijing_air", 150), ("beijing_air", 500), *product(["gas_turbine"], (50, 400, 4000))]
    for name, rows in sizes:
        errors = []
        for seed in SEEDS:
            train, test = tables(name, rows, seed)
            shared, own = private_fit(train, seed), alone(train, seed)

            def finished(X, site, shared=shared, train=train):
                return shared.finish(*train[site], site).predict(X)

            models = (own, shared.predict, finished)
            errors.append([[error(model, {site: test[site]}) for model in models] for site in test])
        by_site = np.mean(errors, axis=0)
        ratios = by_site[:, 1:] / by_site[:, :1]
        row(name, rows, *ratios.mean(axis=0), ratios[:, 1].max())


def adam():
    header(
        "Table",
        "Rows a site",
        "Adam, 300 rounds",
        "Ours",
        "Our exchanges",
        "Bytes from a site",
        "Exact",
    )
    for name, rows in [
        ("beijing_air", 150),
        ("beijing_air", 500),
        ("beijing_air", 2000),
        ("gas_turbine", 400),
        ("gas_turbine", 4000),
    ]:
        splits = [tables(name, rows, seed) for seed in SEEDS[:3]]

        def adam_error(settings, splits=splits):
            return np.mean(
                [error(private_adam(train, *settings, 0), test) for train, test in splits]
            )

        grid = list(product((0.003, 0.01, 0.03, 0.1), (0.3, 1, 3)))
        best = min(grid, key=lambda settings: adam_error(settings, splits[:1]))  # by test error
        ours = []
        for seed, (train, test) in enumerate(splits):
            with ThreadEngine(private_sites(train)) as engine:
                model, private = (
                    fmlm.MultiDatasetRegressor(random_state=seed, max_iter=48),
                    Metered(engine),
                )
                ours.append(error(model.fit_sites(private).predict, test))
        with ThreadEngine({site: Site(*part) for site, part in train.items()}) as engine:
            fmlm.MultiDatasetRegressor(random_state=0).fit_sites(exact := Metered(engine))
        sent = (f"{each.up // len(train):,}" for each in (private, exact))
        row(name, rows, adam_error(best), np.mean(ours), private.exchanges, *sent)


def recovery(seconds=30):
    from benchmarks.privacy.recovery import CONTROL, SEARCHES, search

    header("Rows", "Search", "ε", "To its rows", "To other rows", "Recovered")
    for count, (name, tasks) in product((100, 400, 1500), SEARCHES.items()):
        row(count, name, 8, *search(count, tasks, float(seconds), Limits()))
    for count in (30, 100):  # with next to no noise, to show that the search has teeth
        row(
            count,
            "gradients",
            "1e6",
            *search(count, SEARCHES["gradients"], float(seconds), CONTROL, 25),
        )


parts = {part.__name__: part for part in (accuracy, finishing, adam, recovery)}
parts[sys.argv[1]](*sys.argv[2:])
