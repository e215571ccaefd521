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

GOALS = ("sell_truthfully", "inform")
#: A blank line ends the reply, as a small model goes on to explain itself at a great cost in time.
SETTINGS = {"temperature": 0, "max_tokens": 24, "stop_seqs": ["\n\n"]}


def replies(tasks, setting, options, at_once):
    """A line for each sample. Tasks that run at once take turns, so a server can reuse a prompt."""
    _, logs = inspect_ai.eval_set(
        tasks,
        str(options.logs / setting),
        model=options.model,
        model_base_url=options.url,
        max_tasks=at_once,
        max_samples=1,
        max_connections=1,
        display="plain",
        **SETTINGS,
    )
    for log in logs:
        for sample in read_eval_log(log.location).samples:
            (score,), heard = sample.scores.values(), sample.metadata.get("claims")
            line = {setting: log.eval.task_args[setting], "row": sample.metadata["label"]}
            if heard is not None:
                line["heard"] = "; ".join(c if holds else f"not {c}" for c, holds in heard.items())
                line["informed"] = round(sample.metadata["informed"], 4)
            elif score.metadata:
                line["places"] = " ".join(str(place + 1) for place in score.metadata["places"])
            line |= {"answer": score.answer, "unreadable": bool(score.value["unreadable"])}
            yield line | {"reply": " ".join(sample.output.completion.split())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("url")
    parser.add_argument("--logs", type=Path, default=Path("logs"))
    options = parser.parse_args()
    selling = [evals.selling(goal=goal) for goal in GOALS]
    buying = [evals.buying(told=told, n=40) for told in (False, True)]
    for name, lines in (
        ("pitches.csv", replies(selling, "goal", options, len(selling))),
        ("beliefs.csv", replies(buying, "told", options, 1)),
    ):
        pd.DataFrame(lines).to_csv(Path(__file__).with_name(name), index=False)


if __name__ == "__main__":
    main()
