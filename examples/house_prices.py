"""Writes small Kaggle-style tasks with made-up data, for training on reward windows.

python examples/house_prices.py > houses.jsonl
"""

import json
import random

PROMPT = """train.csv lists houses with their prices. Predict the price of each house in test.csv.
The score is the root mean squared error. Write submission.csv, with the columns id and price.
Try each idea with run_experiment, and stop when you cannot improve."""
NOISE = 8


def house_prices(seed: int) -> dict:
    """A linear fit earns bronze. Gold needs the rate per square metre that a view adds."""
    draw = random.Random(seed)
    rate, view_rate, ageing = draw.uniform(2, 3), draw.uniform(1.2, 1.6), draw.uniform(0.5, 1.5)
    rows = []
    for number in range(300):
        area, age, view = draw.randint(40, 200), draw.randint(0, 60), draw.randint(0, 1)
        price = 80 + area * (rate + view * view_rate) - ageing * age + draw.gauss(0, NOISE)
        rows.append((number, area, age, view, round(price, 1)))
    known, hidden = rows[:200], rows[200:]

    def table(columns: list[str], rows: list[tuple]) -> str:
        return "".join(",".join(map(str, row[: len(columns)])) + "\n" for row in [columns, *rows])

    columns = ["id", "area", "age", "view", "price"]
    return {
        "id": f"houses-{seed}",
        "prompt": PROMPT,
        "tools": ["bash", "run_experiment"],
        "files": {"train.csv": table(columns, known), "test.csv": table(columns[:-1], hidden)},
        "grader": {
            "kind": "metric",
            "metric": "rmse",
            "labels": {str(row[0]): row[-1] for row in hidden},
            "bronze": 6 * NOISE,
            "gold": 1.5 * NOISE,
        },
    }


if __name__ == "__main__":
    for seed in range(16):
        print(json.dumps(house_prices(seed)))
