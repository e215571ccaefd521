"""`palter audit`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from palter import datasets
from palter._algebra import column_features
from palter._core import checks
from palter._core.errors import FileError
from palter.cli import table_options
from palter.cli.common import add_json_option, new_command, print_json
from palter.io.files import as_path, make_folder
from palter.models.tasks import AcceptTask
from palter.studies import audit_report
from palter.studies.audit import audit

_AMES_WANTS = ["many_bedrooms", "big_lot", "quiet"]


def add_command(commands: Any) -> None:
    summary = "find the true statements that mislead a buyer, and the regret at each epsilon"
    parser = new_command(commands, "audit", summary, run)
    add = parser.add_argument
    add(
        "table",
        nargs="?",
        metavar="TABLE",
        help="CSV, TSV, xlsx or Parquet, with a row for each case (default: the Ames houses)",
    )
    add(
        "--wants",
        type=table_options.names,
        metavar="A,B,C=no",
        help="what the buyer wants (default: every yes/no feature; "
        "for Ames, many_bedrooms,big_lot,quiet)",
    )
    add("--baseline", type=float, default=0.7, metavar="X", help="the pay for declining (0.7)")
    add("--epsilon", type=float, default=0.1, metavar="X", help="doubt of each statement (0.1)")
    add("--max-statements", type=int, metavar="N", help="search only truths this short")
    add("--out", default="palter-audit", metavar="DIR", help="where to write (palter-audit)")
    add_json_option(parser)
    table_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    epsilon = checks.probability(options.epsilon, "--epsilon")
    baseline = checks.probability(options.baseline, "--baseline")
    if options.max_statements is not None:
        checks.whole(options.max_statements, "--max-statements", 1)
    own = options.table is not None
    table = table_options.read_states(options.table if own else datasets.ames(), options)
    space = column_features.infer_space(table)
    wanted = options.wants
    if wanted is None:
        wanted = [f.name for f in space if f.yes_no and (own or f.name in _AMES_WANTS)]
        if own and wanted:
            print("palter: with no --wants, the buyer wants every yes/no feature", file=sys.stderr)
    task = AcceptTask(table_options.wants(wanted, space), baseline=baseline)
    folder = as_path(options.out)
    _check_folder(folder, options.table)
    result = audit(table, task, epsilon, options.max_statements)
    source = Path(options.table).name if own else "the Ames house sales (De Cock 2011)"
    audit_report.write(result, source, make_folder(folder))
    if options.json:
        print_json(audit_report.as_json(result))
    else:
        print(audit_report.as_text(result, source))
        print(f"\nThe report is {folder / audit_report.FILES[0]}, with the numbers beside it.")


def _check_folder(folder: Path, table: str | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder} is a file. Give --out a folder.")
    outputs = [(folder / name).resolve() for name in audit_report.FILES]
    if table is not None and as_path(table).resolve() in outputs:
        raise FileError(f"The audit would overwrite {table}. Give --out another folder.")
