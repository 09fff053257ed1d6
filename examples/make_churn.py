"""Write churn.csv and churn-later.csv: made-up subscribers, some kinds of whom often leave."""

import numpy as np

import orebody as ob

random = np.random.default_rng(0)
for path in ("churn.csv", "churn-later.csv"):
    n = 8000
    plan = random.choice(["basic", "plus", "family"], n)
    payment = random.choice(["card", "invoice", "wallet"], n)
    months, calls = random.integers(1, 49, n), random.poisson(1.5, n)
    risk = 0.08 + 0.4 * ((plan == "basic") & (months <= 12))
    risk += 0.35 * ((payment == "invoice") & (calls > 2))
    subscribers = {
        "plan": plan,
        "payment": payment,
        "region": random.choice(["north", "south", "east", "west"], n),
        "age": random.integers(18, 80, n),
        "months": months,
        "calls": calls,
        "spend": np.round(random.lognormal(3 + 0.5 * (plan == "family"), 0.6), 2),
        "status": np.where(random.random(n) < risk, "left", "stayed"),
    }
    ob.Table(subscribers).write(path)
