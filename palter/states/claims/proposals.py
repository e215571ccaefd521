"""The claims that a seller might make about the columns of a table."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd

from palter._core.values import fold, is_date
from palter.states.claims.claim import FeatureClaim
from palter.states.claims.expressions import is_digits
from palter.states.claims.parser import parse_claim, quoted, speaks_of
from palter.states.features import OMITTED, Feature, FeatureSpace, Ordered

#: A value is common if it fills at least this share of its column.
_COMMON = 0.05
#: Rounding a threshold may move at most this share of a column's cells across it.
_SLACK = 0.05
#: A column restates another only in so many rows, and above this correlation of ranks.
_FEWEST_ROWS, _ALIKE = 10, 0.9

#: The name of a column of postcodes, whose order means nothing.
_POSTCODE = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?<!by.)(?<!per.)(?<!in.)"
    r"(?i:zip|postal|plz|postleitzahl|cep|fips|(zip|post|postal|pin|area|fips)[\W_]?codes?)[\W_]?\d?$"
)

#: The name of a column of other codes.
_CODE = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?<![\W_]of.)(?i:codes?|cd|sku|isbn|ean|upc|naics|phone|"
    r"barcode|(account|customer|invoice|member|order|part|phone|policy|serial|store|ticket)"
    r"[\W_]?(no|nr|num|number))[\W_]?\d?$|(?i:^(id|code)[\W_])"
)
#: The name of a column of survey weights, or else of one that may hold them.
_WEIGHTS = re.compile(
    r"(?P<sure>(survey|sampling|design|raking|post.?strat\w*|p).?(weight|wgt|wght|wt)s?\d*|fnlwgt)"
    r"|.*(weight|wgt|wght|wt).*"
)

#: Ways to write one claim, plainest first, and the values of which it is true.
_Proposal = tuple[list[str], np.ndarray]


def propose(space: FeatureSpace, position: int, codes: np.ndarray) -> list[str]:
    """Claims about a column of `[row]` codes. Each is true of some rows, and no two of the same."""
    feature = space[position]
    counts = np.bincount(codes[codes != OMITTED], minlength=len(feature.values))
    found: dict[bytes, str] = {}
    claimed = np.count_nonzero(counts) > 1 and not _holds_weights(feature, codes)
    for texts, holds in _proposals(feature, counts) if claimed else ():
        seen = holds[counts > 0]
        texts = [_as_number(text, space) if feature.numbers is not None else text for text in texts]
        text = next((text for text in texts if _means(text, space, position, holds)), None)
        if text is not None and seen.any() and not seen.all():
            found.setdefault(seen.tobytes(), text)
    return list(found.values())


def _as_number(text: str, space: FeatureSpace) -> str:
    """A claim, with any last digits that also name a column written so that they do not."""
    name, _, bound = text.rpartition(" ")
    clash = name.endswith(("=", "<")) and is_digits(bound) and bound in space.names
    return f"{text}{'0' if '.' in bound else '.0'}" if clash else text


def are_survey_weights(name: str, cells: np.ndarray) -> bool:
    """Whether a column's name says so, or else hints at it while its `cells` average 1."""
    named = _WEIGHTS.fullmatch(fold(name))
    if not named or not len(cells) or not (cells >= 0).all():
        return False
    return bool(named["sure"] or ((cells % 1).any() and abs(cells.mean() - 1) < 0.05))


def restates(space: FeatureSpace, columns: Mapping[int, np.ndarray]) -> bool:
    """Whether two columns of codes put the rows in one order, as a rank or another unit does.

    Either may have ties that the other breaks, as rounding makes them.
    """
    if not all(_has_order(space[i]) for i in columns):
        return False
    known = np.all([codes != OMITTED for codes in columns.values()], axis=0)
    one, other = (_places(space[i])[codes[known]] for i, codes in columns.items())
    if known.sum() < _FEWEST_ROWS or min(len(np.unique(one)), len(np.unique(other))) < 3:
        return False
    agreement = np.corrcoef(pd.Series(one).rank(), pd.Series(other).rank())[0, 1]
    other = other * np.sign(agreement)
    return abs(agreement) > _ALIKE and bool((np.diff(other[np.lexsort((other, one))]) >= 0).all())


def _places(feature: Feature) -> np.ndarray:
    return np.arange(len(feature.values)) if feature.numbers is None else feature.numbers


def why_unclaimed(feature: Feature, codes: np.ndarray) -> str:
    """Why `propose` finds no claim about a column, to follow its name in a message."""
    if len(np.unique(codes[codes != OMITTED])) < 2:
        return "does not vary"
    if _holds_dates(feature):
        return "holds dates"
    rare = f"has no value that fills {_COMMON:.0%} of it"
    if _holds_weights(feature, codes):
        return "looks like survey weights"
    if _holds_codes(feature):
        return f"holds {'postcodes' if _POSTCODE.search(feature.name) else 'codes'}, and {rare}"
    if _has_order(feature) or np.bincount(codes[codes != OMITTED]).max() >= _COMMON * len(codes):
        return "has a name or values that a claim cannot spell"
    return f"is text, and {rare}"


def _holds_dates(feature: Feature) -> bool:
    """Whether its values are dates, and were not declared to be in order."""
    return not isinstance(feature.values, Ordered) and all(map(is_date, feature.values))


def _holds_weights(feature: Feature, codes: np.ndarray) -> bool:
    numbers = None if feature.yes_no or feature.unit else feature.numbers
    filled = codes[codes != OMITTED]
    return numbers is not None and are_survey_weights(feature.name, numbers[filled])


def _holds_codes(feature: Feature) -> bool:
    whole = feature.numbers is not None and not (feature.numbers % 1).any()
    return bool(_POSTCODE.search(feature.name) or (whole and _CODE.search(feature.name)))


def _has_order(feature: Feature) -> bool:
    ordered = feature.numbers is not None or isinstance(feature.values, Ordered)
    return ordered and not _holds_codes(feature)


def _proposals(feature: Feature, counts: np.ndarray) -> Iterator[_Proposal]:
    name, codes = quoted(feature.name), np.arange(len(counts))
    if feature.yes_no:
        yield [feature.name], codes == 1
        yield [f"not {name}", f"{name} == False"], codes == 0
        return
    if _holds_dates(feature):
        return
    if _has_order(feature):
        bounds = np.flatnonzero(counts)[1:]  # "at least the lowest value" would say nothing
        below = counts.cumsum()[bounds - 1]
        for quarters in (1, 2, 3):
            code = int(bounds[abs(4 * below - quarters * counts.sum()).argmin()])
            bound, above = _threshold(feature, counts, code)
            yield [f"{name} >= {bound}"], above
            yield [f"{name} < {bound}"], ~above
    if not (feature.number and _has_order(feature)):
        for code in np.flatnonzero(counts >= _COMMON * counts.sum()).tolist():
            value = feature.values[code]
            yield [f"{name} == {quoted(value)}", f'{name} == "{value}"'], codes == code


def _threshold(feature: Feature, counts: np.ndarray, code: int) -> tuple[str, np.ndarray]:
    """The roundest bound that splits a column nearly as this value does, and what reaches it."""
    exact = np.arange(len(counts)) >= code
    if feature.number and (numbers := feature.numbers) is not None:
        value = Decimal(str(feature.values[code]))
        largest = Decimal(np.abs(numbers).max()).adjusted()
        for power in range(largest, int(value.as_tuple().exponent) - 1, -1):
            for step in (Decimal(5).scaleb(power), Decimal(1).scaleb(power)):
                bound = (round(value / step) * step).normalize()
                above = numbers >= float(bound)
                splits = counts[above].any() and counts[~above].any()
                if splits and counts[above != exact].sum() <= _SLACK * counts.sum():
                    return format(bound, "f" if -7 < bound.adjusted() < 16 else "e"), above
    return quoted(feature.values[code]), exact


def _means(text: str, space: FeatureSpace, position: int, holds: np.ndarray) -> bool:
    """Whether a text is read as intended, which odd names and values can prevent."""
    claim = parse_claim(text, space) if speaks_of(text, space) else None
    if not isinstance(claim, FeatureClaim):
        return False
    return claim.position == position and np.array_equal(claim.holds.numpy(), holds)
