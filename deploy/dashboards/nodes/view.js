// What the page shows, most urgent first. The template escapes all of it.
const URGENCY = ["act", "expired", "unknown", "watch", "covered", "ok"];
const WEATHER = { temperature: "°C", humidity: "% RH", rain: "mm rain", wind_speed: "m/s wind" };
const local = (time) => String(time).slice(0, 16).replace("T", " "); // times carry the station's own offset
const byUrgency = (a, b) => a.rank - b.rank || a.name.localeCompare(b.name);
const linked = flow.get("link")?.up;

function row({ block, model, basis, state, text, reasons, time, valid_until }) {
    if (!(Date.parse(valid_until) >= Date.now())) {
        [state, text, reasons] = ["expired", `${block}: no present advice, so judge by scouting`, []];
    }
    return { name: `${block} ${model}`, rank: URGENCY.indexOf(state), model, basis, state, text, reasons, at: local(time) };
}

function card({ id, advice, health, weather, offlineSince, silent }) {
    const rows = Object.values(advice).map(row).sort(byUrgency);
    const status = !linked ? "unknown" : offlineSince || silent ? "offline" : health?.state === "fault" ? "fault" : "online";
    const rank = Math.min(URGENCY.indexOf(status === "online" ? "ok" : "expired"), ...rows.map((each) => each.rank));
    const readings = Object.keys(WEATHER).filter((field) => weather?.[field] !== undefined);
    const values = readings.map((field) => `${Math.round(weather[field] * 10) / 10} ${WEATHER[field]}`).join(", ");
    return { name: id, rank, status, rows, problems: health?.problems, weather: values && `${values} at ${local(weather.time)}` };
}

const [webhook, disk] = flow.get(["webhookTrouble", "diskTrouble"]);
const waiting = Object.values(flow.get("outbox") ?? {}).filter((entry) => entry.alert).length;
const warnings = [
    !linked && "The MQTT broker cannot be reached, so this page may be out of date.",
    (webhook || waiting) && `Alerts waiting for the webhook: ${waiting}${webhook ? ` (${webhook})` : ""}.`,
    disk && `The journal cannot be written (${disk}), so a restart would lose waiting alerts. Check JOURNAL and the disk.`,
];
msg.payload = { warnings: warnings.filter(Boolean), stations: Object.values(flow.get("stations") ?? {}).map(card).sort(byUrgency) };
return msg;
