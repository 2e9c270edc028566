// Edit this for your SMS or chat service. msg.payload is the alert, and msg.payload.text the sentence for a phone.
// For example: msg.payload = { to: "+86...", message: msg.payload.text };
msg.headers = { "content-type": "application/json", "idempotency-key": encodeURIComponent(msg.key) };
return msg;
