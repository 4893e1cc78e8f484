"""Monitoring records of any size, written by hand for tests of how they are shown."""

from overread.analysis.monitoring.drift.records import TITLES, Drift, DriftCheck, Shift
from overread.analysis.monitoring.record import (
    Alarm,
    Baseline,
    BaselineReading,
    ErrorBound,
    Evidence,
    Monitoring,
    Period,
    Point,
    Trend,
)

MARKUP = "#panic(1) *a* [b]$x$ [red]"
SMALL = {"value": 0.428571, "low": 0.158, "high": 0.75, "k": 3, "n": 7, "patients": 7}


def month(place):
    return f"{2020 + place // 12}-{place % 12 + 1:02}"


def run_of(place, patients=200):
    return {
        "run": f"r-{place + 1:04}",
        "started": "2020-01-01T00:00:00Z",
        "complete": True,
        **dict.fromkeys(("label", "first", "last"), month(place)),
        "source": "model",
        "model": f"/srv/models/{MARKUP}",
        "cohort": "chest",
        "cases": patients,
        "patients": patients,
    }


def trend_of(number, periods, *, is_broken):
    """Its second period has 7 patients, and its third no figure. Any alarm is in the last."""
    points = []
    for place in range(1, periods + 1):
        k = 55 if is_broken and place == periods else 78 + (place * 7 + number * 3) % 17
        state = "alarm" if k == 55 else "beyond" if k < 80 else "within"
        figure = {"value": k / 100, "low": k / 100 - 0.09, "high": k / 100 + 0.05, "k": k}
        figure |= {"n": 100, "patients": 100}
        if place == 2 < periods:
            figure, state = SMALL, "too_few"
        if place == 3 < periods:
            figure, state = {"reason": "no case has the finding"}, "unusable"
        points.append(Point(run=f"r-{place + 1:04}", state=state, **figure))
    evidence = {"value": 0.55, "bound": 0.7, "n": 100, "patients": 100, "p": 1e-8, "level": 1e-4}
    alarm = is_broken and Alarm(
        run=points[-1].run,
        period=month(periods),
        evidence=Evidence(runs=[points[-1].run], **evidence),
    )
    return Trend(
        metric="factuality.sensitivity",
        by={"finding": f"finding{number:03}"},
        min=0.8,
        max=None,
        example=False,
        unit="rate",
        accumulates=True,
        name=f"factuality.sensitivity (finding{number:03})",
        label=f"Sensitivity, finding{number:03}",
        status="alarm" if is_broken else "ok",
        baseline=BaselineReading(
            run="r-0001", value=0.9, low=0.85, high=0.94, k=180, n=200, patients=200, result="pass"
        ),
        points=points,
        alarm=alarm or None,
    )


def monitoring_of(periods, criteria, alarms=0):
    """The last `alarms` criteria have an alarm."""
    shift = Shift(subject="scanner", text=f"The scanner {MARKUP} is new, with 40% of the studies.")
    states = {"acquisition": "warning", "images": "not_compared"}
    checks = [
        DriftCheck(
            kind=kind,
            title=title,
            state=states.get(kind, "none_found"),
            shifts=[shift] * (kind == "acquisition"),
        )
        for kind, title in TITLES.items()
    ]
    status = "alarm" if alarms else "ok" if periods else "insufficient"
    return Monitoring(
        status=status,
        baseline=Baseline(**run_of(0), verdict="pass", approved=False),
        periods=[
            Period(**run_of(n, 7 if n == 2 else 200), status=status, drift=Drift(checks=checks))
            for n in range(1, periods + 1)
        ],
        criteria=[trend_of(n, periods, is_broken=n >= criteria - alarms) for n in range(criteria)],
        error_bound=ErrorBound(bound=0.05, horizon=24, looks=periods, spent=periods / 480),
    )
