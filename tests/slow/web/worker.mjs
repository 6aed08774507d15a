// Runs the models that arrive on standard input, a line of JSON for each. See in_node.py.

import { createInterface } from "node:readline";
import { decodeFeeds, encode } from "../../../tools/web/bridge/values.mjs";

const [script, settings] = process.argv.slice(2);
const ort = await import(script);
Object.assign(ort.env.wasm, JSON.parse(settings));
console.log(JSON.stringify(await ort.runtimeInfo()));

async function answer({ model, feedSets, options }) {
  const session = await ort.InferenceSession.create(Buffer.from(model, "base64"), options);
  try {
    const results = [];
    for (const feeds of feedSets) {
      const outputs = await session.run(decodeFeeds(feeds, (...all) => new ort.Tensor(...all)));
      results.push(session.outputNames.map((name) => encode(outputs[name])));
    }
    return { results, shapes: session.outputMetadata.map((output) => output.shape ?? []) };
  } finally {
    await session.release();
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  // Any other error, a trap for one, ends the process.
  const refused = (error) =>
    error.code ? { ...error, message: error.message } : Promise.reject(error);
  console.log(JSON.stringify(await answer(JSON.parse(line)).catch(refused)));
}
