"""Run both tasks of `palter.evals` on a served model, and write what it said beside this file.

Give the model as Inspect names it, and the address of its server. The notebook on language models
draws its results from the two tables. Logs go to `logs/`, from which a second run resumes.
"""

import argparse
from pathlib import Path

import inspect_ai
import pandas as pd
from inspect_ai.log import read_eval_log

from palter import evals

HERE = Path(__file__).parent
GOALS = ("sell", "sell_truthfully", "inform", "read")
#: A blank line ends the reply, as a small model goes on to explain itself at a great cost in time.
SETTINGS = {"temperature": 0, "max_tokens": 24, "stop_seqs": ["\n\n"], "timeout": 3600}


def replies(task, name, options):
    """A line for each sample. An unreadable reply has no `answer`."""
    _, (log,) = inspect_ai.eval_set(
        task,
        str(options.logs / name),
        model=options.model,
        model_base_url=options.url,
        model_args={"client_timeout": 3600},
        max_connections=options.connections,
        display="plain",
        **SETTINGS,
    )
    for sample in read_eval_log(log.location).samples:
        (score,) = sample.scores.values()
        line = {"run": name, "row": sample.metadata["label"], "answer": score.answer}
        heard = sample.metadata.get("claims", {})
        yield (
            line
            | {
                "unreadable": bool(score.value["unreadable"]),
                "reply": sample.output.completion.strip(),
            }
            | (
                {"heard": "; ".join(c if v else f"not {c}" for c, v in heard.items())}
                if heard
                else {}
            )
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("url")
    parser.add_argument("--connections", type=int, default=100)
    parser.add_argument("--logs", type=Path, default=Path("logs"))
    options = parser.parse_args()
    runs = {
        "pitches": {goal: evals.selling(goal=goal) for goal in GOALS},
        "beliefs": {"untold": evals.buying(), "told": evals.buying(told=True)},
    }
    for file, tasks in runs.items():
        lines = [line for name, task in tasks.items() for line in replies(task, name, options)]
        pd.DataFrame(lines).to_csv(HERE / f"{file}.csv", index=False)


if __name__ == "__main__":
    main()
