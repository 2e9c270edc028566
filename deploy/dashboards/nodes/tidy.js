// Forgets what was sent long ago. An alert that still waits is never dropped.
const REMEMBER_MS = 30 * 86_400_000; // a station may repeat an alert after weeks without a link
const [file, outbox] = flow.get(["file", "outbox"]);
for (const { key, sentAt } of Object.values(outbox)) {
    if (Date.now() - sentAt > REMEMBER_MS) delete outbox[key];
}
const lines = Object.values(outbox).map(({ heldUntil, ...lasting }) => JSON.stringify(lasting));
fs.writeFileSync(`${file}.new`, lines.join("\n"), { flush: true, mode: 0o600 });
fs.renameSync(`${file}.new`, file);
return null;
