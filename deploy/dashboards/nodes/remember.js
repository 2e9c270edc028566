// Keeps each station's latest messages. The broker retains all but the weather, so a restart loses nothing.
const [, id, kind] = msg.topic.split("/");
const stations = flow.get("stations") ?? {};
const now = Date.now();
const key = `leafcast/${id}`; // a bare id could be "constructor"
const cleared = msg.payload.length === 0;

if (cleared) {
    if (kind === "status") delete stations[key]; // the station is retired
    else delete stations[key]?.advice[msg.topic];
    return null;
}
const station = (stations[key] ??= { id, advice: {}, heard: now });
if (!msg.retain) station.heard = now; // a replay is no sign of life

if (kind === "status") {
    station.offlineSince = msg.payload === "online" ? null : (station.offlineSince ?? now);
} else if (kind === "advice") {
    station.advice[msg.topic] = { ...msg.payload, received: now };
} else {
    station[kind] = msg.payload;
}
flow.set("stations", stations);
return null;
