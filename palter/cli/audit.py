"""`palter audit`."""

import argparse
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from palter import datasets
from palter._core import checks
from palter._core.errors import FileError, InputError
from palter._core.values import as_number, tidy
from palter.audit import report as audit_report
from palter.audit.analysis import audit
from palter.audit.settings import AuditSettings
from palter.cli import table_options
from palter.cli.common import add_json_option, print_json, spare_files
from palter.io.files import as_path, make_folder
from palter.regret.resampling.splits import check_repeats
from palter.states.claims.parser import speaks_of
from palter.states.features import FeatureSpace

_AMES_WANTS = ["many_bedrooms", "big_lot", "quiet"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    formats = "CSV, TSV, xlsx or Parquet, with a row for each case (default: the Ames houses)"
    add("table", nargs="?", metavar="TABLE", help=formats)
    wants = 'what the buyer wants, such as "quiet,roof=flat,price < 9000"'
    usual = f"every yes/no feature; for Ames, {','.join(_AMES_WANTS)}"
    table_options.add_task_options(parser, f"{wants} (default: {usual})", "0,1")
    examples = '"large given garden = 0.8" or "large = 0.6"'
    tilt = f"tilt the buyer's prior, as in {examples}; repeat it for more beliefs"
    add("--believes", action="append", default=[], metavar="BELIEF", help=tilt)
    add("--epsilon", type=float, help="doubt of each statement")
    add("--min-regret", type=float, help="a row is misled above this")
    add("--shuffles", type=int, help="shuffles for the control, or 0")
    add("--resamples", type=int, help="reweightings for the errors")
    add("--seed", type=int, help="the same seed gives the same audit")
    add("--max-statements", type=int, help="rank sets of so many claims too")
    parser.set_defaults(**asdict(AuditSettings()))
    add("--out", default="palter-audit", metavar="DIR", help="where to write")
    add_json_option(parser)
    table_options.add_options(parser)


def run(options: argparse.Namespace) -> None:
    settings = _settings(options)
    folder = as_path(options.out)
    if folder.is_file():
        raise FileError(f"{folder} is a file. Give --out a folder.")
    spare_files([folder / name for name in audit_report.FILES], [options.table], "The audit")
    own = options.table is not None
    cells = table_options.read_cells(options.table if own else datasets.ames(), options)
    table, space, skipped = table_options.as_states(cells, options)
    wanted = options.wants
    if wanted is None and options.gain is None:
        wanted = [f.name for f in space if f.yes_no and (own or f.name in _AMES_WANTS)]
        if own and wanted:
            print("palter: with no --wants, the buyer wants every yes/no feature", file=sys.stderr)
    task = table_options.task(wanted, options, space, (0.0, 1.0))
    beliefs = [_belief(item, space) for item in options.believes]
    checks.distinct((key for key, _ in beliefs), "belief")
    result = audit(table, task, settings, dict(beliefs), options.weights)
    name = Path(options.table).name if own else "the Ames house sales (De Cock 2011)"
    command = shlex.join(["palter", *(word for word in options.words if word != "--json")])
    page = audit_report.as_html(result, name, command, skipped)
    audit_report.write(result, page, make_folder(folder))
    if options.json:
        print_json(audit_report.as_json(result, command, skipped))
    else:
        print(audit_report.as_text(result, name))
        print(f"\nThe report is {folder / audit_report.FILES[0]}, with the numbers beside it.")


def _settings(options: argparse.Namespace) -> AuditSettings:
    return AuditSettings(
        epsilon=checks.probability(options.epsilon, "--epsilon"),
        max_statements=checks.whole(options.max_statements, "--max-statements", 1),
        min_regret=checks.probability(options.min_regret, "--min-regret"),
        shuffles=check_repeats(options.shuffles, "--shuffles"),
        resamples=check_repeats(options.resamples, "--resamples"),
        seed=checks.whole(options.seed, "--seed"),
    )


def _belief(item: str, space: FeatureSpace) -> tuple[str | tuple[str, str], float]:
    """An item of --believes, as the key and the probability that `prior.tilted` takes."""
    text, _, value = map(tidy, item.rpartition("="))
    if not text or text[-1] in "<>=!":
        raise InputError(f'--believes ends with a probability, as in "large = 0.8", not {item!r}.')
    probability = checks.probability(as_number(value), f"The probability in --believes {item!r}")
    event, given, condition = text.partition(" given ")  # which a column's name may also hold
    return (event, condition) if given and not speaks_of(text, space) else text, probability
