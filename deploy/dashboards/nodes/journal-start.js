// Node-RED keeps context in memory unless told otherwise, so the flow has a file of its own.
const file = path.resolve(os.homedir(), env.get("JOURNAL"));
const outbox = {};
for (const line of fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : []) {
    try {
        const entry = JSON.parse(line);
        outbox[entry.key] = entry;
    } catch {
        if (line) node.warn(`Skipped a line of ${file} that was cut short.`);
    }
}
flow.set(["file", "outbox", "busyUntil"], [file, outbox, 0]);
