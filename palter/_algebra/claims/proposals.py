"""The claims that a seller might make about the columns of a table."""

import re
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from palter._algebra.claims.claim import FeatureClaim
from palter._algebra.claims.parser import parse_claim, quoted
from palter._algebra.features import OMITTED, Feature, FeatureSpace, Ordered
from palter._core.errors import InputError
from palter._core.values import is_date

#: A value is common if it fills at least this share of its column.
_COMMON = 0.05
#: Rounding a threshold may move at most this share of a column's cells across it.
_SLACK = 0.05

#: The name of a column of postcodes, whose order means nothing.
_POSTCODE = re.compile(
    r"(^|[\W_]|(?<=[a-z])(?=[A-Z]))(?<!by.)(?<!per.)(?<!in.)"
    r"(?i:zip|postal|plz|postleitzahl|cep|fips|(zip|post|postal|pin|area|fips)[\W_]?codes?)[\W_]?\d?$"
)

#: Ways to write one claim, plainest first, and the values of which it is true.
_Proposal = tuple[list[str], np.ndarray]


def propose(space: FeatureSpace, position: int, codes: np.ndarray) -> list[str]:
    """Claims about a column of `[row]` codes. Each is true of some rows, and no two of the same."""
    feature = space[position]
    counts = np.bincount(codes[codes != OMITTED], minlength=len(feature.values))
    found: dict[bytes, str] = {}
    for texts, holds in _proposals(feature, counts) if np.count_nonzero(counts) > 1 else ():
        seen = holds[counts > 0]
        text = next((text for text in texts if _means(text, space, position, holds)), None)
        if text is not None and seen.any() and not seen.all():
            found.setdefault(seen.tobytes(), text)
    return list(found.values())


def why_unclaimed(feature: Feature, codes: np.ndarray) -> str:
    """Why `propose` finds no claim about a column, to follow its name in a message."""
    if len(np.unique(codes[codes != OMITTED])) < 2:
        return "does not vary"
    if _holds_dates(feature):
        return "holds dates"
    rare = f"has no value that fills {_COMMON:.0%} of it"
    if _POSTCODE.search(feature.name):
        return f"holds postcodes, and {rare}"
    if _has_order(feature) or np.bincount(codes[codes != OMITTED]).max() >= _COMMON * len(codes):
        return "has a name or values that a claim cannot spell"
    return f"is text, and {rare}"


def _holds_dates(feature: Feature) -> bool:
    """Whether its values are dates, and were not declared to be in order."""
    return not isinstance(feature.values, Ordered) and all(map(is_date, feature.values))


def _has_order(feature: Feature) -> bool:
    ordered = feature.numbers is not None or isinstance(feature.values, Ordered)
    return ordered and not _POSTCODE.search(feature.name)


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
    try:
        claim = parse_claim(text, space)
    except InputError:
        return False
    own = isinstance(claim, FeatureClaim) and claim.position == position
    return own and np.array_equal(claim.truth.table[1].numpy(), holds)
