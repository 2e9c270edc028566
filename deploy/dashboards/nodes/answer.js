// Only a 2xx answer counts as delivered.
const REFUSALS = [400, 413, 422]; // of this one alert, which must not hold up the others
const REFUSED_MS = 3_600_000;
const now = Date.now();
const entry = flow.get("outbox")[msg.key];
if (msg.statusCode >= 200 && msg.statusCode < 300) {
    flow.set(["busyUntil", "webhookTrouble"], [0, null]);
    return { delivered: { key: entry.key, subject: entry.subject, state: entry.state, sentAt: now } };
}
const refused = REFUSALS.includes(msg.statusCode);
entry.heldUntil = refused ? now + REFUSED_MS : 0;
flow.set("busyUntil", refused ? 0 : now + env.get("RETRY_SECONDS") * 1000);

const trouble = msg.statusCode ? `it answered ${msg.statusCode}` : "no answer"; // not the error, which may quote the URL
if (trouble !== flow.get("webhookTrouble")) node.warn(`The webhook did not take an alert: ${trouble}.`);
flow.set("webhookTrouble", trouble);
return null;
