// Runs the flow's function nodes along its wires, on a clock that the test sets. One JSON step a line, in and out.
const fs = require("node:fs");
const vm = require("node:vm");

const nodes = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const defaults = nodes[0].env.map(({ name, type, value }) => [name, type === "num" ? Number(value) : value]);
const settings = { ...Object.fromEntries(defaults), ...JSON.parse(process.argv[3]) };
const store = new Map();
const flow = {
    get: (key) => (Array.isArray(key) ? key.map(flow.get) : store.get(key)),
    set: (key, value) => (Array.isArray(key) ? key.forEach((k, i) => store.set(k, value[i])) : store.set(key, value)),
};
let step;
let seen = { posted: [], logged: [] };

function send(from, msg) {
    for (const id of from.wires[0]) receive(nodes.find((each) => each.id === id), structuredClone(msg));
}

function call(config, code, msg) {
    const log = (line) => seen.logged.push(line);
    const node = { send: (out) => send(config, out), warn: log, error: log };
    const libs = Object.fromEntries(config.libs.map((lib) => [lib.var, require(lib.module)]));
    const scope = { msg, flow, node, env: { get: (name) => settings[name] }, ...libs };
    const out = vm.runInNewContext(`Date.now = () => ${step?.now}; (() => {${code}})()`, scope);
    if (out) send(config, out);
}

function receive(config, msg) {
    if (config.type === "function") call(config, config.func, msg);
    else if (config.type === "template") seen.page = msg.payload;
    else {
        const statusCode = step.answers[msg.payload.id] ?? step.answers["*"];
        seen.posted.push(msg.payload);
        send(config, { ...msg, statusCode });
    }
}

const hears = ({ topic }) => topic && new RegExp(`^${topic.replaceAll("+", "[^/]+")}$`).test(step.msg.topic);

for (const config of nodes) if (config.initialize) call(config, config.initialize);
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    step = JSON.parse(line);
    for (const config of nodes) {
        if (config.type === step.type && (step.type !== "mqtt in" || hears(config))) send(config, step.msg);
    }
    console.log(JSON.stringify(seen));
    seen = { posted: [], logged: [] };
});
