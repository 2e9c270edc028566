"""Home Assistant's core with its MQTT integration alone. Run by Home Assistant's Python: FOLDER BROKER_PORT HTTP_PORT.

The `hass` command would also load analytics and the front end, whatever the config says. This keeps the entities in
FOLDER/entities.json, and appends each change of an event entity to FOLDER/events.jsonl.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from unittest.mock import AsyncMock

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.auth import auth_manager_from_config
from homeassistant.components import http
from homeassistant.components.http.config import async_get_and_load_store
from homeassistant.const import EVENT_STATE_CHANGED
from homeassistant.helpers import device_registry, entity_registry
from homeassistant.setup import async_setup_component


def describe(hass, state):
    entry = entity_registry.async_get(hass).async_get(state.entity_id)
    device = device_registry.async_get(hass).async_get(entry.device_id)
    return {**state.attributes, "station": device.name, "name": entry.original_name, "state": state.state}


async def keep_loopback(hass, port):
    http.async_get_source_ip = AsyncMock(return_value="127.0.0.1")  # it would ask for a route to the internet
    store = await async_get_and_load_store(hass)
    await store.async_migrate_yaml({"server_host": ["127.0.0.1"], "server_port": port})
    if store.pending:
        await store.async_promote_pending()  # unconfirmed, it would go back to listening on every network


async def main(folder, broker_port, http_port):
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await loader.async_get_custom_components(hass)
    assert await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth_manager_from_config(hass, [], [])
    await keep_loopback(hass, http_port)

    @core.callback
    def note(event):
        if (state := event.data["new_state"]) and state.domain == "event":
            with (folder / "events.jsonl").open("a") as events:
                print(json.dumps(describe(hass, state)), file=events)

    hass.bus.async_listen(EVENT_STATE_CHANGED, note)
    for domain in ("homeassistant", "mqtt"):
        assert await async_setup_component(hass, domain, {})
    if not hass.config_entries.async_entries("mqtt"):
        form = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
        answers = {"broker": "127.0.0.1", "port": broker_port}
        answers["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off"}
        result = await hass.config_entries.flow.async_configure(form["flow_id"], answers)
        assert result["type"] == "create_entry", result

    running = asyncio.create_task(hass.async_run())
    while not running.done():
        if hass.state is core.CoreState.running:
            (folder / "entities.new").write_text(json.dumps([describe(hass, each) for each in hass.states.async_all()]))
            (folder / "entities.new").replace(folder / "entities.json")
        await asyncio.sleep(0.2)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger("aiohttp_fast_zlib").setLevel(logging.ERROR)  # it asks for a faster zlib
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
