import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.detectors.harness import Rig, events_of, findings
from tests.detectors.twins import rare as twin

NEW = 10**9


def verdicts(categories, slots=None):
    categories = np.reshape(categories, (len(categories), -1))
    return Rig(None, 0, categories.shape[1]).verdicts(
        np.empty((len(categories), 0)), categories, slots
    )


@pytest.mark.parametrize("values", [1, 3, 20])
def test_a_new_value_alerts_after_a_steady_history_and_more_so_after_a_longer_one(values):
    history = np.random.default_rng(0).integers(1, values + 1, 20_000)
    short, long = (verdicts([*history[:count], NEW]).scores for count in (4000, 20_000))
    assert np.nanmax(long[:-1]) < 4 < short[-1] < long[-1]


def test_a_value_that_is_common_elsewhere_is_rare_for_this_key():
    slots = np.arange(20_001) % 100
    countries = slots % 5 + 1
    countries[-1] = 3
    scores = verdicts(countries, slots).scores
    assert np.nanmax(scores[:-1]) < 4 < scores[-1]


def test_a_first_event_is_judged_by_the_population():
    countries = [*np.random.default_rng(0).integers(1, 5, 5000), NEW]
    scores = verdicts(countries, np.arange(5001)).scores
    assert scores[-2] < 1
    assert scores[-1] > 4


@pytest.mark.parametrize("keys", [1, 500])
def test_values_that_are_always_new_never_alert(keys):
    scores = verdicts(np.arange(1, 100_001), np.arange(100_000) % keys).scores
    assert np.nanmax(scores) < 1


@pytest.mark.parametrize("keys", [1, 100, 5000])
@pytest.mark.parametrize("exponent", [1.5, 2, 3])
def test_zipf_fields_keep_the_false_alarm_rate(keys, exponent):
    random = np.random.default_rng(0)
    scores = verdicts(random.zipf(exponent, 200_000), random.integers(keys, size=200_000)).scores
    assert np.mean(scores > 3) < 1.5e-3
    assert np.mean(scores > 4) < 2e-4


def test_one_key_s_flood_of_new_values_alerts_and_does_not_blunt_the_others():
    slots, ports = np.arange(40_001) % 10, np.arange(40_001) % 3 + 1
    slots[30_000:30_200], ports[30_000:30_200], ports[-1] = 5, np.arange(100, 300), NEW
    scores = verdicts(ports, slots).scores
    assert min(scores[30_000], scores[-1]) > 4


def test_only_the_odd_category_is_blamed():
    rows = np.arange(3000)
    categories = np.c_[rows + 1, rows % 3 + 1, rows % 50 + 1]
    categories[-1, 1] = NEW
    explanation = verdicts(categories).explain(np.array([2999]))
    assert explanation.cause == ["category"]
    assert (explanation.blame[0] >= 1).tolist() == [False, True, False]


def test_counts_carry_over_when_a_key_gets_its_own_model():
    random = np.random.default_rng(0)
    slots = random.integers(20, size=2000)
    models = np.where((np.arange(2000) > 700) & (slots < 10), slots + 1, 0)
    categories = np.minimum(random.geometric(0.6, 2000), 8) + slots % 3
    learn = random.random(2000) > 0.1
    events = events_of(np.empty((2000, 0)), categories, slots=slots, models=models, learn=learn)
    assert_allclose(findings("rare", events).raw, twin.scores(events), 1e-5)


def test_a_value_that_has_fallen_out_of_use_becomes_rare_again():
    categories = np.ones(600_000)
    categories[:2000:2] = categories[-1] = 2
    raw = findings("rare", events_of(np.empty((len(categories), 0)), categories)).raw
    assert raw[1998] == 1
    assert raw[-1] > 2.5
