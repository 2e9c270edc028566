// An entry is { key, alert } while it waits, and { key, sentAt } afterwards.
const { entry } = msg;
const outbox = flow.get("outbox");
if (entry.alert && entry.key in outbox) return null;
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
