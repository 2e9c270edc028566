// Passes on advice to act whose alert never came, as when the broker crashed or this flow is new.
const WAIT_MS = 60_000; // for alerts that are still queued at the broker
const now = Date.now();
const told = new Map(Object.values(flow.get("outbox") ?? {}).map((entry) => [entry.subject, entry.state]));
for (const station of Object.values(flow.get("stations") ?? {})) {
    for (const [subject, { received, ...advice }] of Object.entries(station.advice)) {
        const standing = advice.state === "act" && Date.parse(advice.valid_until) > now;
        if (standing && told.get(subject) !== "act" && now - received >= WAIT_MS) {
            node.send({ topic: subject, payload: advice });
        }
    }
}
return null;
