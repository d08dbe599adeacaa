import pytest

from tests.engine.test_random_runs import play
from tests.support.soak import scale


@pytest.mark.thorough
@pytest.mark.timeout(1800)
def test_the_rules_hold_over_many_more_seeds():
    for seed in range(400, scale(1_000, 10_400)):
        play(seed)
