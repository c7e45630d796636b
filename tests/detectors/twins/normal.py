"""What the twins of likelihood and mixture share."""

import numpy as np
from scipy.stats import multivariate_normal


def like_a_distance(nats):
    return np.exp(np.arcsinh(nats / 8) / 2)


class Normal:
    def __init__(self, features):
        self.mean, self.covariance, self.weight = np.zeros(features), np.eye(features), 4.0
        self.refit()

    def refit(self):
        self.fitted = self.covariance.copy()

    def _marginal(self, point):
        has = ~np.isnan(point)
        covariance = (self.fitted if has.all() else self.covariance)[np.ix_(has, has)]
        return (point - self.mean)[has], covariance + 1e-3 * np.eye(has.sum())

    def log_density(self, point):
        gap, covariance = self._marginal(point)
        return multivariate_normal.logpdf(gap, cov=covariance)

    def distance(self, point):
        gap, covariance = self._marginal(point)
        return np.sqrt(gap @ np.linalg.solve(covariance, gap))

    def absorb(self, point, rate, shrink=1.0):
        gap, missing = np.nan_to_num(point - self.mean) * shrink, np.diag(np.isnan(point))
        self.mean = self.mean + rate * gap
        moved = (1 - rate) * (self.covariance + rate * np.outer(gap, gap))
        self.covariance = np.where(missing, self.covariance, moved)
