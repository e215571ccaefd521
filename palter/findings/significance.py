"""Whether a result stands out from those of shuffled tables."""

import numpy as np

#: Results that vary by less than this share of their size do not vary, and z scores this close tie.
_ROUNDING = 1e-9


def p_values(real: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """For `[test]` results, how often the largest z score of a `[shuffle, test]` is as large.

    The real table is counted among the shuffles, which makes the test exact, and taking the largest
    corrects for the number of tests (Westfall and Young's max-T).
    """
    results = np.vstack([real, shuffled]).clip(-1e100, 1e100)  # the "log" reward can be infinite
    mean, deviation = results.mean(0), results.std(0)
    z = (results - mean) / np.where(deviation > _ROUNDING * abs(mean), deviation, np.inf)
    lower = np.searchsorted(np.sort(z[1:].max(1)), z[0] - _ROUNDING)
    return (len(results) - lower) / len(results)
