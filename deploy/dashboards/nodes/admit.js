// Makes a journal entry of an alert. The station is taken from the topic, which the broker's rules vouch for.
const station = msg.topic.split("/")[1];
if (typeof msg.payload?.id !== "string" || typeof msg.payload.text !== "string") {
    node.warn(`Ignored a message on ${msg.topic}: an alert is a JSON object with an id and a text.`);
    return null;
}
return { entry: { key: `${station}/${msg.payload.id}`, alert: { ...msg.payload, station } } };
