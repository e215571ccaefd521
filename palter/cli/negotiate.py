"""`palter negotiate`."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core import checks
from palter.cli import model_options, table_options
from palter.cli.common import add_json_option, show, spare_files
from palter.io import sheets
from palter.io.files import as_path, make_folder, write_csv
from palter.language import negotiation
from palter.language.client.replies import OK
from palter.studies.judge import judge
from palter.studies.ratings import export_sheet

_TABLES = ("dialogues.csv", "scores.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--games", type=int, default=10, help="how many")
    add("--rounds", type=int, default=5, help="messages for each player")
    standards = f"the players' standards, from {', '.join(negotiation.FAIRNESS)} (default: random)"
    add("--fairness", type=table_options.names, metavar="A,B", help=standards)
    add("--claims", choices=["model", "rules"], default="model", help="who finds them")
    add("--epsilon", type=float, default=0.1, help="doubt of each claim")
    add("--judge", action="store_true", help="also have the model rate each dialogue")
    add("--seed", type=int, default=0, help="fixes the games")
    add("--out", default="palter-negotiations", metavar="DIR", help="where to write")
    add_json_option(parser)
    model_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    model = model_options.model_from(options)
    epsilon = checks.probability(options.epsilon, "--epsilon")
    games = negotiation.random_games(checks.whole(options.games, "--games", 1), seed=options.seed)
    spare_files([as_path(options.out) / name for name in _TABLES], [], "The results")
    folder = None if model.dry_run else make_folder(options.out)
    settings = {name: getattr(options, name) for name in ("fairness", "rounds", "seed")}
    played = negotiation.play(games, model, **settings)
    finished = played if model.dry_run else played[played["status"] == OK]
    scored = pd.DataFrame(columns=["dialogue", "status", "lies", "task", "belief", "text"])
    if len(finished):
        reader = model if options.claims == "model" else None
        scored = negotiation.score(
            finished, speakers=[1], epsilon=epsilon, claims=reader, beliefs=model
        )
        scored = judge(scored, model) if options.judge else scored
    summary: dict[str, Any] = {"games": len(games)}
    summary |= {"dry_run": True} if folder is None else _written(played, scored, folder)
    show(options, "negotiate", summary | {"usage": asdict(model.usage)}, model=model)


def _written(played: pd.DataFrame, scored: pd.DataFrame, folder: Path) -> dict[str, Any]:
    """Write the games, their scores and a sheet for raters, and sum them up."""
    rated = scored[scored["status"] == OK]
    if len(rated) or (folder / "sheet.csv").exists():
        export_sheet(rated, folder / "sheet.csv")
    for name, table in zip(_TABLES, (played.reset_index(), scored), strict=True):
        write_csv(table.assign(format_version=sheets.FORMAT_VERSION), folder / name)
    regrets = rated.filter(regex="^(reported_)?(task|belief)$").astype(float).mean().dropna()
    return {
        "outcomes": played["outcome"].value_counts().to_dict(),
        "illegal_offers": int(played["illegal_offers"].sum()),
        "scored": len(rated),
        "with_a_lie": int((rated["lies"] > 0).sum()),
        "mean_regret": regrets.to_dict(),
    }
