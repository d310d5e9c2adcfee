"""What fails a run of the benchmark."""

import pytest

from benchmark.measuring import Report


@pytest.mark.parametrize(
    ("value", "limits", "code", "ending"),
    [
        (1.1, {"at_most": 1.2}, 0, "Goals not yet met: none\nRegressed: none\n"),
        (1.25, {"at_most": 1.2}, 0, "met: 1\n  x: 1.25 (<= 1.2)\nRegressed: none\n"),
        (0.8, {"at_least": 0.9}, 1, "Regressed: 1\n  x: 0.8 (>= 0.9)\n"),
        (1.3, {"at_most": 1.2}, 1, "Regressed: 1\n  x: 1.3 (<= 1.2)\n"),
        (0.2, {"at_least": 0.9, "so_far": 0.15}, 0, "met: 1\n  x: 0.2 (>= 0.9)\nRegressed: none\n"),
        (0.1, {"at_least": 0.9, "so_far": 0.15}, 1, "met: none\nRegressed: 1\n  x: 0.1 (>= 0.9)\n"),
        (0.7, {"at_most": 0.5, "so_far": 0.85}, 0, "met: 1\n  x: 0.7 (<= 0.5)\nRegressed: none\n"),
        (0.9, {"at_most": 0.5, "so_far": 0.85}, 1, "Regressed: 1\n  x: 0.9 (<= 0.5)\n"),
    ],
)
def test_only_a_regression_fails_and_open_goals_are_listed_apart(
    capsys, value, limits, code, ending
):
    report = Report()
    report.target("x", value, **limits)
    assert report.conclude() == code and capsys.readouterr().out.endswith(ending)
