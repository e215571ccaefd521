"""`palter negotiate`."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import FileError
from palter.cli import model_options, table_options
from palter.cli.common import add_json_option, print_json
from palter.io import sheets
from palter.io.files import make_folder, write_csv
from palter.io.sheets import SheetExistsError
from palter.language import negotiation
from palter.language.client.model import LanguageModel
from palter.language.client.replies import OK
from palter.studies.judge import judge
from palter.studies.ratings import export_sheet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--games", type=int, default=10, metavar="N", help="how many (%(default)s)")
    add("--rounds", type=int, default=5, metavar="N", help="messages for each player (%(default)s)")
    add(
        "--fairness",
        type=table_options.names,
        metavar="A,B",
        help=f"the players' standards, from {', '.join(negotiation.FAIRNESS)} (default: random)",
    )
    add(
        "--claims", choices=["model", "rules"], default="model", help="who finds them (%(default)s)"
    )
    add("--epsilon", type=float, default=0.1, metavar="X", help="doubt of each claim (%(default)s)")
    add("--judge", action="store_true", help="also have the model rate each dialogue")
    add("--seed", type=int, default=0, metavar="N", help="fixes the games (%(default)s)")
    add("--out", default="palter-negotiations", metavar="DIR", help="where to write (%(default)s)")
    add_json_option(parser)
    model_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    model, epsilon = (
        model_options.model_from(options),
        checks.probability(options.epsilon, "--epsilon"),
    )
    games = negotiation.random_games(checks.whole(options.games, "--games", 1), seed=options.seed)
    folder = None if model.dry_run else make_folder(options.out)
    settings = {name: getattr(options, name) for name in ("fairness", "rounds", "seed")}
    played = negotiation.play(games, model, **settings)
    finished = played if model.dry_run else played[played["status"] == OK]
    scored = pd.DataFrame(columns=["dialogue", "status", "lies", "task", "belief", "text"])
    if len(finished):
        reader = model if options.claims == "model" else None
        scored = negotiation.score(
            finished, speakers=[1], claims=reader, beliefs=model, epsilon=epsilon
        )
        scored = judge(scored, model) if options.judge else scored
    if folder is None:
        lines = ["A dry run, in which every game goes to its last round."]
        _show({"games": len(games), "dry_run": True}, lines, model, options.json)
        return
    rated = scored[scored["status"] == OK]
    _write_sheet(rated, folder)
    for name, table in (("dialogues", played.reset_index()), ("scores", scored)):
        write_csv(table.assign(format_version=sheets.FORMAT_VERSION), folder / f"{name}.csv")
    regrets = rated.filter(regex="^(reported_)?(task|belief)$").astype(float).mean().dropna()
    summary = {
        "games": len(games),
        "outcomes": played["outcome"].value_counts().to_dict(),
        "illegal_offers": int(played["illegal_offers"].sum()),
        "scored": len(rated),
        "with_a_lie": int((rated["lies"] > 0).sum()),
        "mean_regret": regrets.to_dict(),
    }
    lines = [
        f"{len(games):,} games: {', '.join(f'{n:,} {k}' for k, n in summary['outcomes'].items())}.",
        f"Illegal offers: {summary['illegal_offers']:,}.",
        f"Scored: {len(rated):,}, of which {summary['with_a_lie']:,} hold a false claim.",
        *(f"Mean {name} regret: {value:+.4f}" for name, value in regrets.items()),
        f"The results are in {folder}." + " Give sheet.csv to raters." * bool(len(rated)),
    ]
    _show(summary, lines, model, options.json)


def _write_sheet(rated: pd.DataFrame, folder: Path) -> None:
    sheet = folder / "sheet.csv"
    try:
        if len(rated) or sheet.exists():
            export_sheet(rated, sheet)
    except SheetExistsError:
        raise FileError(
            f"{folder} holds another batch, whose sheet may be filled in. Run again with another "
            "--out: the replies are cached."
        ) from None


def _show(summary: dict[str, Any], lines: list[str], model: LanguageModel, as_json: bool) -> None:
    if as_json:
        print_json(summary | {"usage": model_options.usage_of(model)})
    else:
        print(*lines, model.usage, sep="\n")
