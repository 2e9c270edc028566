"""Says why there is no advice, and what would bring it back."""

import math
from collections.abc import Iterator, Sequence
from datetime import date

from msgspec import Struct

from agent.advice.alerts import EARLY
from agent.advice.remarks import named
from agent.features.formula import Formula
from agent.language.messages import Message, listed, say
from agent.models.manifest import Manifest
from agent.models.needs import sensor_groups
from agent.models.predict import issue_days
from agent.models.settings import declared_settings
from agent.models.situation import RECENT_DAYS, Situation
from agent.weather.times import DAY, local_date

SCOUTING = "scouting"

SENSOR_NAMES = {
    "temperature": say("temperature"),
    "humidity": say("humidity"),
    "rain": say("rain"),
    "wind_speed": say("wind"),
    "wind_gust": say("gust"),
    "pressure": say("pressure"),
    "solar": say("solar radiation"),
    "leaf_wetness": say("leaf wetness"),
    "soil_moisture": say("soil moisture"),
    "soil_tension": say("soil tension"),
    "soil_temperature": say("soil temperature"),
}


class Lack(Struct, frozen=True):
    cause: str
    reason: Message


def unavailable(manifest: Manifest, situation: Situation) -> Lack | None:
    """Why the model has nothing to say here or yet, whatever the weather."""
    place = situation.weather.place
    if manifest.region and not manifest.region.holds(place.latitude, place.longitude):
        reason = say(
            "this model was fitted in {region} and does not hold here; train a local one with leafcast-train fit",
            region=Message(manifest.region.name),
        )
        return Lack("region", reason)
    if manifest.staged and (first := issue_days(manifest, situation)[0][0] or 0) > situation.now:
        return Lack(EARLY, say("the season's first forecast comes on {day}", day=date.fromordinal(first)))
    return None


def silent_sensors(situation: Situation, formulas: Sequence[Formula]) -> Iterator[Lack]:
    for group in sensor_groups(formulas):
        seen, fresh = map(max, zip(*(situation.weather.last_seen(name, situation.at) for name in group), strict=True))
        if fresh:
            continue
        sensor = SENSOR_NAMES[group[-1]]
        if situation.at - seen > RECENT_DAYS * DAY:
            yield Lack("sensor", say("the station has no recent {sensor} readings; check the sensor", sensor=sensor))
        else:
            day = local_date(seen, situation.zone)
            yield Lack("sensor", say("no sound {sensor} reading since {day}; check the sensor", sensor=sensor, day=day))


def lacks(situation: Situation, formulas: Sequence[Formula], silent: list[Lack]) -> list[Lack]:
    """What stands in the way of the formulas that could not be worked out, the most basic first."""
    model = situation.model
    needed = {name.partition(".")[0] for formula in formulas for name in formula.needs}
    absent = {name for name in needed & situation.facts.keys() if math.isnan(situation.facts[name][0])}
    found = [
        Lack("settings", say("set {name} for this season in the block's settings", name=name))
        for name in declared_settings(model)
        if name in absent
    ]
    from_weather = [formula for formula in formulas if formula.variables and not formula.needs & absent]
    days = max((formula.warm_up_days for formula in from_weather), default=0)
    if (days := days - situation.weather.days_recorded(situation.at)) > 0:
        found.append(Lack("new", say("the station still needs {days} more day(s) of weather", days=days)))
        if situation.weather.begins >= situation.at:
            silent = []  # nothing has been recorded yet, so no sensor has failed
    elif from_weather and not silent:
        found.append(Lack("gaps", say("too much of the weather is missing or faulty to tell")))
    if unscouted := [name for name in model.scouting if name in absent]:
        found.append(Lack(SCOUTING, _scouting_reason(situation, unscouted)))
    return [*silent, *found] or [Lack("gaps", say("the model's inputs do not decide it"))]


def _scouting_reason(situation: Situation, names: list[str]) -> Message:
    days = [day for name in names if not math.isnan(day := situation.facts[f"{name}.date"][0])]
    if len(days) == len(names):
        return say("the scouting of {day} is too old", day=date.fromordinal(int(min(days))))
    return say("not scouted yet this season: {fields}", fields=listed([named(situation.model, name) for name in names]))
