"""The message by which Home Assistant finds the station. Keys are in its short forms, to spare a metered link."""

from collections.abc import Iterable
from typing import Any, get_args

import msgspec

from agent import __version__
from agent.advice.advice import VALID_S, State
from agent.config import Config
from agent.publish import topics
from agent.store.outbox import Letter, Priority

# Name, device class and unit. A unit that does not fit its class makes Home Assistant reject the entity.
SENSORS = {
    "temperature": ("Temperature", "temperature", "°C"),
    "humidity": ("Humidity", "humidity", "%"),
    "dew_point": ("Dew point", "temperature", "°C"),
    "delta_t": ("Delta-T", None, "°C"),  # a difference, which the class would turn into °F wrongly
    "rain": ("Rain in the last record", "precipitation", "mm"),
    "wind_speed": ("Wind speed", "wind_speed", "m/s"),
    "wind_gust": ("Wind gust", "wind_speed", "m/s"),
    "wind_direction": ("Wind direction", "wind_direction", "°"),
    "pressure": ("Pressure", "atmospheric_pressure", "hPa"),
    "sea_level_pressure": ("Sea-level pressure", "atmospheric_pressure", "hPa"),
    "solar": ("Solar radiation", "irradiance", "W/m²"),
    "leaf_wetness": ("Leaf wetness", None, None),
    "soil_moisture": ("Soil moisture", "moisture", "%"),
    "soil_tension": ("Soil tension", None, "cb"),
    "soil_temperature": ("Soil temperature", "temperature", "°C"),
    "battery": ("Battery", "voltage", "V"),
}
STATES = list(get_args(State))
WEATHER_LAPSES_S = 2 * 3600  # longer than the longest record

Component = dict[str, Any]


def _sensor(name: str, topic: str, value: str, **more: Any) -> Component:
    return {"platform": "sensor", "name": name, "stat_t": topic, "val_tpl": f"{{{{ {value} }}}}", **more}


def components(config: Config, fields: Iterable[str]) -> dict[str, Component]:
    """By id. `fields` are the weather fields that this station has sent."""

    def at(topic: str) -> str:
        return topics.absolute(config.station.id, topic)

    found: dict[str, Component] = {}
    for field in fields:
        name, kind, unit = SENSORS[field]
        found[field] = _sensor(
            name,
            at(topics.WEATHER),
            f"value_json.get('{field}')",
            dev_cla=kind,
            unit_of_meas=unit,
            stat_cla="measurement_angle" if field == "wind_direction" else "measurement",
            exp_aft=WEATHER_LAPSES_S,
        )
    health = at(topics.HEALTH)
    for block in config.blocks:
        for model in block.models:
            topic = at(topics.advice(block.id, model))
            state = "value_json.state if as_datetime(value_json.valid_until) > now() else 'unknown'"
            # An id may hold any letter, and a component's only ASCII. Punycode keeps distinct ids distinct.
            key = f"advice_{len(block.id)}_{f'{block.id}_{model}'.encode('punycode').decode().rstrip('-')}"
            found[key] = _sensor(
                f"{block.id} {model}", topic, state, dev_cla="enum", options=STATES, json_attr_t=topic, exp_aft=VALID_S
            )
            found[f"model_{model.encode('punycode').decode().rstrip('-')}"] = _sensor(
                f"{model} version", health, f"value_json.models.get('{model}')", ent_cat="diagnostic"
            )
    found["alert"] = {
        "platform": "event",
        "name": "Alert",
        "stat_t": at(topics.ALERT),
        "event_types": [*STATES, "expired"],
        "val_tpl": "{{ dict(value_json, event_type='expired' if value_json.get('expired') else value_json.state)"
        " | to_json }}",
    }
    found["health"] = _sensor("Health", health, "value_json.state", json_attr_t=health)
    found["clock"] = _sensor("Clock", health, "value_json.clock", ent_cat="diagnostic")
    found["backlog"] = _sensor("Messages waiting", health, "value_json.backlog", ent_cat="diagnostic")
    found["disk"] = _sensor(
        "Free disk", health, "value_json.disk_free_mb", dev_cla="data_size", unit_of_meas="MB", ent_cat="diagnostic"
    )
    return {
        key: {name: value for name, value in component.items() if value is not None}
        | {"unique_id": f"leafcast_{config.station.id}_{key}"}
        for key, component in found.items()
    }


def letter(config: Config, entities: dict[str, Component]) -> Letter:
    station = config.station.id
    message = {
        "device": {"identifiers": [f"leafcast_{station}"], "name": station, "model": "Leafcast", "sw": __version__},
        "origin": {"name": "Leafcast", "sw": __version__},
        "availability_topic": topics.absolute(station, topics.STATUS),
        "qos": 1,
        "components": entities,
    }
    return Letter(topics.discovery(station), msgspec.json.encode(message), Priority.STATUS, retain=True)
