"""Every scorer beside its formula, written out again. A scorer listed here gets all the shared tests."""

import hf_lengthreward as hlr

SCORERS = {
    hlr.LogProbScorer(): lambda s, m, n: s,
    hlr.WordRewardScorer(-1): lambda s, m, n: s - m,
    hlr.WordRewardScorer(0): lambda s, m, n: s,
    hlr.WordRewardScorer(2): lambda s, m, n: s + 2 * m,
    hlr.LengthNormalizationScorer(): lambda s, m, n: s / m,
    hlr.LengthNormalizationScorer(0.5): lambda s, m, n: s / m**0.5,
    hlr.GNMTScorer(2): lambda s, m, n: s * 36 / (5 + m) ** 2,
    hlr.BoundedRewardScorer(-1, 1.5): lambda s, m, n: s - min(m, 1.5 * n),
    hlr.BoundedRewardScorer(2, 1.5): lambda s, m, n: s + 2 * min(m, 1.5 * n),
    hlr.BrevityPenaltyScorer(1.2): lambda s, m, n: s / m + min(1 - 1.2 * n / m, 0),
}
