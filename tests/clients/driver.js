// Makes the calls that official.py sends, on Mem0's npm client.
import { createInterface } from "node:readline";
import { MemoryClient } from "mem0ai";

let client;

async function call({ method, args, kwargs }) {
  if (method !== "connect") {
    return client[method](...args, ...(Object.keys(kwargs).length ? [kwargs] : []));
  }
  const [host, apiKey] = args;
  client = new MemoryClient({ host, apiKey, ...kwargs });
  await client.ping(); // The constructor only logs a refusal.
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await call(JSON.parse(line)).then(
    (result) => ({ result }),
    (error) => ({ raised: error.name, message: error.message }),
  );
  console.log(JSON.stringify(answer));
}
