"""Random records and rules, and the cohort that they give by a loop over patients and days."""

from collections import defaultdict
from datetime import date

import numpy as np

from tests.cohort.inline import ORIGIN, Event, on

DAYS = 60  # So few that every kind of tie is common.
CUT = 52


def random_records(seed, with_periods, patients=300):
    rng = np.random.default_rng(seed)
    rates = {"IN": 2, "OUT": 0.6, "RIVAL": 0.3, "BAR": 0.3, "NEED": 3, "STOP": 0.8, "VISIT": 5}
    events, births, deaths, periods = [], {}, {}, []
    for patient in map(str, range(patients)):
        for code, rate in rates.items():
            events += [
                Event(patient, int(d), code) for d in rng.integers(0, DAYS, rng.poisson(rate))
            ]
        day = on(int(rng.integers(-20, DAYS)))
        births[patient] = None if rng.random() < 0.03 else day.replace(year=day.year - 30)
        if rng.random() < 0.3:
            deaths[patient] = int(rng.integers(0, DAYS))
        for start in rng.integers(-10, DAYS - 10, rng.integers(0, 5)):
            periods.append((patient, int(start), int(start + rng.integers(0, 25))))
    return events, {
        "births": births,
        "deaths": deaths,
        "periods": periods if with_periods else None,
    }


def random_rules(seed):
    rng = np.random.default_rng(seed)

    def some(chance, **options):
        return {key: value for key, value in options.items() if rng.random() < chance}

    def days(most):
        return f"{rng.integers(1, most)}d"

    cohort = some(
        0.3,
        confirm_within=days(25),
        delay=days(8),
        when_eligible=True,
        earliest_index=on(8),
        latest_index=on(40),
        washout=days(8),
        require={"codes": ["NEED"], **some(0.5, lookback=days(20))},
        exclude={"codes": ["BAR"], **some(0.5, lookback=days(10))},
    )
    cohort |= [{}, {"min_age": 30}, {"max_age": 29}][rng.integers(3)]
    cohort |= some(0.4, late_entry="first_visit")
    outcome = some(0.5, competing={"rival": {"codes": ["RIVAL"]}})
    outcome |= [{}, {}, {"or_death": True}, {"event": "death"}][rng.integers(4)]
    if outcome != {"event": "death"}:
        outcome |= [{}, {"prevalent": "keep"}, {"lookback": days(10)}][rng.integers(3)]
    follow_up = some(0.4, end=on(45), stop={"codes": ["STOP"]}, max=days(30))
    visit, gap = {"until": "last_visit"}, {"gap": days(15)}
    follow_up |= [{}, {"until": "data_end"}, visit, visit | {"grace": days(9)}][rng.integers(4)]
    follow_up |= [{}, gap, gap | {"gap_censors_at": "last_visit"}][rng.integers(3)]
    return cohort, outcome, follow_up


def slow_cohort(events, others, cohort, outcome, follow_up):
    """Each included patient's index date, entry, time and event."""
    found = {}
    for patient, start, days, death, observed in slow_eligible(events, others, cohort, outcome):
        label = _follow(*start, days, death, observed, cohort, outcome, follow_up)
        found |= {patient: label} if label else {}
    return found


def slow_eligible(events, others, cohort, outcome):
    """Each eligible patient, their qualifying and index days, and what is known of them."""
    histories = defaultdict(lambda: defaultdict(set))
    for event in events:
        histories[event.patient_id][event.code].add(event.day)
    for patient, birth in others["births"].items():
        days, death, observed = histories[patient], others["deaths"].get(patient), None
        if others["periods"] is not None:
            spans = [range(a, b + 1) for who, a, b in others["periods"] if who == patient]
            observed = {day for span in spans for day in span}
            if "late_entry" in cohort:
                observed = {day for day in observed if any(v <= day for v in days["VISIT"])}
        start = _start(days, birth, observed, cohort)
        alive = start and (death is None or death > start[1])
        if alive and _eligible(start[1], days, birth, observed, cohort, outcome):
            yield patient, start, days, death, observed


def _length(rules, key, default=None):
    return int(rules[key][:-1]) if key in rules else default


def _age(birth: date, day):
    today = on(day)
    return today.year - birth.year - ((today.month, today.day) < (birth.month, birth.day))


def _washed_out(day, days, observed, cohort):
    washout = _length(cohort, "washout", 0)
    if observed is not None:
        return all(day - k in observed for k in range(washout + 1))
    return any(visit <= day - washout for visit in days["VISIT"])


def _start(days, birth, observed, cohort):
    qualifying = days["IN"]
    if window := _length(cohort, "confirm_within"):
        qualifying = {d for d in qualifying if any(0 < d - other <= window for other in qualifying)}
    if not qualifying:
        return None
    first = min(qualifying)
    index = first + _length(cohort, "delay", 0)
    if not cohort.get("when_eligible"):
        return first, index
    must_be_observed = observed is not None or cohort.keys() & {"washout", "late_entry"}
    for day in range(index, 3 * DAYS):
        if (
            on(day) >= cohort.get("earliest_index", date.min)
            and (birth is None or _age(birth, day) >= cohort.get("min_age", 0))
            and (not must_be_observed or _washed_out(day, days, observed, cohort))
        ):
            return first, day
    return None


def _eligible(index, days, birth, observed, cohort, outcome):
    def had(code, rules):
        return any(0 <= index - day <= _length(rules, "lookback", DAYS * 9) for day in days[code])

    if cohort.keys() & {"min_age", "max_age"} and not (
        birth and cohort.get("min_age", 0) <= _age(birth, index) <= cohort.get("max_age", 99)
    ):
        return False
    prevalent = any(had(code, outcome) for code in _event_codes(outcome))
    return (
        cohort.get("earliest_index", date.min) <= on(index) <= cohort.get("latest_index", date.max)
        and ("washout" not in cohort or _washed_out(index, days, observed, cohort))
        and ("require" not in cohort or had("NEED", cohort["require"]))
        and not ("exclude" in cohort and had("BAR", cohort["exclude"]))
        and not (prevalent and outcome.get("prevalent") != "keep")
    )


def _event_codes(outcome):
    codes = {} if outcome.get("event") == "death" else {"OUT": 1}
    return codes | ({"RIVAL": 3} if "competing" in outcome else {})


def _follow(first, index, days, death, observed, cohort, outcome, follow_up):
    entry = index
    if observed is not None:
        entry = min((day for day in observed if day >= index), default=None)
    elif "late_entry" in cohort:
        entry = max(index, min(days["VISIT"])) if days["VISIT"] else None
    if entry is None:
        return None
    end = _last_day(first, index, entry, days, death, observed, follow_up)
    if end <= entry:
        return None
    for day in range(index + 1, end + 1):
        happened = [event for code, event in _event_codes(outcome).items() if day in days[code]]
        if day == death:
            is_outcome = outcome.get("event") == "death" or outcome.get("or_death")
            happened.insert(0 if is_outcome else len(happened), 1 if is_outcome else 2)
        if happened:
            return (on(index), entry - index, day - index, happened[0]) if day > entry else None
    return on(index), entry - index, end - index, 0


def _last_day(first, index, entry, days, death, observed, follow_up):
    until = follow_up.get("until", "data_end" if observed is None else "observation_end")
    ends = [death, *(day for day in days["STOP"] if day >= first and "stop" in follow_up)]
    if "end" in follow_up:
        ends.append((follow_up["end"] - ORIGIN).days)
    elif until == "data_end" or "grace" in follow_up:
        ends.append(CUT)
    if "max" in follow_up:
        ends.append(index + _length(follow_up, "max"))
    if observed is not None and until != "data_end":
        ends.append(next(day for day in range(entry, 9 * DAYS) if day + 1 not in observed))
    if until == "last_visit" and ("grace" in follow_up or death is None):
        in_life = [day for day in days["VISIT"] if death is None or day <= death]
        ends.append(max(in_life, default=-DAYS) + _length(follow_up, "grace", 0))
    end = min(day for day in ends if day is not None)
    if gap := _length(follow_up, "gap"):
        seen = entry
        for day in range(entry, end):
            seen = day if day in days["VISIT"] else seen
            if day - seen == gap:
                return seen if "gap_censors_at" in follow_up else day
    return end
