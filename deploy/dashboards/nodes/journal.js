// An entry holds its `alert` while it waits, and `sentAt` in place of it afterwards.
// This is wired straight to the MQTT node, which has told the broker already that the alert is safe.
const outbox = flow.get("outbox");
let entry = msg.delivered;
if (!entry) {
    if (typeof msg.payload?.id !== "string" || typeof msg.payload.text !== "string") {
        node.warn(`Ignored a message on ${msg.topic}: an alert is a JSON object with an id and a text.`);
        return null;
    }
    const station = msg.topic.split("/")[1]; // the broker's rules vouch for the topic, not the payload
    const { id, block, model, state } = msg.payload;
    const subject = `leafcast/${station}/advice/${block}/${model}`;
    entry = { key: `${station}/${id}`, subject, state, alert: { ...msg.payload, station } };
    if (entry.key in outbox) return null;
}
outbox[entry.key] = entry;
try {
    // The newline comes first, to end a line that a power cut left open.
    fs.appendFileSync(flow.get("file"), `\n${JSON.stringify(entry)}`, { flush: true, mode: 0o600 });
    flow.set("diskTrouble", null);
} catch (error) {
    flow.set("diskTrouble", error.code); // the alert still goes out, from memory
    node.error(`Cannot write the journal: ${error.message}`);
}
return {};
