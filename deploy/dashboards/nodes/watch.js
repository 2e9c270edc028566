// Raises the alerts that a station cannot. Each id names one episode, so the journal drops the repeats.
const SILENT_MS = 150 * 60_000; // health comes hourly; a broker that crashed may never say "offline"
const now = Date.now();
const lasted = (since) => since && now - since >= env.get("OFFLINE_MINUTES") * 60_000;

function raise(station, problem, episode, text) {
    const id = `${problem}/${episode}`;
    const payload = { id, time: new Date(now).toISOString(), station, block: "", problem, text };
    node.send({ topic: `leafcast/${station}/alert`, payload });
}

const link = flow.get("link");
if (!lasted(link?.since)) return null; // after a reconnection, the stations need time to come back too
if (!link.up) {
    raise("", "broker", link.since, "Node-RED cannot reach the MQTT broker, so no station's alerts are passed on.");
    return null;
}
for (const station of Object.values(flow.get("stations") ?? {})) {
    const { id } = station;
    station.silent = now - station.heard > SILENT_MS;
    if (lasted(station.offlineSince) || station.silent) {
        station.outage ??= station.health?.time ?? "start"; // health is sent on each connection, and retained
        raise(id, "offline", station.outage, `${id}: offline, so its alerts cannot arrive. Check its power and link.`);
    } else if (station.outage && !station.offlineSince) {
        raise(id, "online", station.outage, `${id}: online again.`);
        station.outage = null;
    }
    const [first] = Object.values(station.advice)
        .filter((advice) => Date.parse(advice.valid_until) < now && lasted(advice.received))
        .sort((a, b) => Date.parse(a.valid_until) - Date.parse(b.valid_until));
    if (first) {
        const text = `${id}: advice has expired and is not being renewed, first for ${first.block}. Judge by scouting.`;
        raise(id, "advice-expired", first.valid_until, text);
    }
}
return null;
