// Notes when the link to the broker went up or down.
const up = msg.status.fill === "green";
if (up !== flow.get("link")?.up) flow.set("link", { up, since: Date.now() });
return null;
