import numpy as np

TOLERANCE = 1e-3
BLUR, RIDGE, MEMORY, FAR_SHARE = 0.1, 5e-3, 2048, 0.15


def weights(count):
    """Each learned event's part in a running mean: its rate, faded by every later one."""
    rates = np.maximum(2 / (np.arange(count) + 2), 1 / MEMORY)
    return rates * np.r_[np.cumprod(1 - rates[:0:-1])[::-1], 1], rates[-1]


def measure(gap, covariance):
    """The distance over the features that are present, and the gap with the others predicted."""
    has = ~np.isnan(gap)
    pull = np.linalg.solve(covariance[np.ix_(has, has)], gap[has])
    return np.sqrt(gap[has] @ pull), covariance[:, has] @ pull


def scores(events):
    size = events.values.shape[1]
    raw, mean, gaps, covariance = np.full(len(events), np.nan), np.zeros(size), [], None
    for row, point in enumerate(events.values):
        distance, gap = 0, np.nan_to_num(point)
        if gaps:
            distance, gap = measure(point - mean, covariance)
            raw[row] = distance + BLUR
        if not (events.learn[row] and events.usual[row]):
            continue
        seen = len(gaps) + 1
        if seen <= 2:
            cut = np.sqrt(size) + 1
        far = distance > cut
        gaps.append(gap * (cut / distance) ** 2 if far else gap)
        cut = max(cut * (1 + max(0.02, 4 / (seen + 8)) * (far - FAR_SHARE)), 1)
        parts, rate = weights(seen)
        mean = mean + rate * gaps[-1]
        if seen < 32 or seen % max(32, size) == 0:
            ridge = (RIDGE + 4 * size / seen**2) * np.eye(size)
            covariance = (np.transpose(gaps) * parts) @ np.array(gaps) + ridge
    return raw
