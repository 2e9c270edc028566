// Takes the oldest waiting alert. One is on its way at a time, so they arrive in order.
const TIMEOUT_MS = 20_000;
const now = Date.now();
const url = env.get("WEBHOOK_URL");
if (!/^https?:\/\/./.test(url)) {
    flow.set("webhookTrouble", "set WEBHOOK_URL to an http:// or https:// address");
    return null;
}
if (now < flow.get("busyUntil")) return null;
const entry = Object.values(flow.get("outbox") ?? {}).find((each) => each.alert && !(each.heldUntil > now));
if (!entry) return null;
entry.heldUntil = now + 2 * TIMEOUT_MS;
flow.set("busyUntil", entry.heldUntil);

const alert = { ...entry.alert };
if (alert.block) alert.text = `${alert.station}, ${alert.text}`; // two stations may each have a "north"
if (!alert.expired && Date.parse(alert.valid_until) < now) {
    alert.expired = true;
    alert.text = `Expired, from ${String(alert.time).slice(0, 10)}; see the present advice. ${alert.text}`;
}
// A redirect to a login page would end in a 200, and pass for delivery.
return { key: entry.key, payload: alert, url, requestTimeout: TIMEOUT_MS, followRedirects: false };
