// The JavaScript interface under node. check_package.py writes the models and runs this.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

const { script, wasm, models, examples } = JSON.parse(process.env.SETTINGS);
const { InferenceSession, Tensor, countOperators, env, runtimeInfo } = await import(script);
Object.assign(env.wasm, wasm);

const MB = 1 << 20;
const example = (name, options) => InferenceSession.create(`${examples}/${name}.onnx`, options);
const model = (name, options) => InferenceSession.create(`${models}/${name}.onnx`, options);
const floats = (data, dims) => new Tensor("float32", data, dims);
const ones = (...dims) => floats(new Float32Array(dims.reduce((a, b) => a * b)).fill(1), dims);
const sizes = (...dims) => new Tensor("int64", dims);

/** The first element of the only output for a row of ones. */
async function firstResult(session, width = 64) {
  const outputs = await session.run({ [session.inputNames[0]]: ones(1, width) });
  await session.release();
  return Object.values(outputs)[0].data[0];
}

// This comes first, while the memory is still small.
test("a model's bytes are not held twice", async () => {
  const before = await runtimeInfo();
  const session = await model("large");
  assert.ok(process.memoryUsage().arrayBuffers < 90 * MB, "its three blocks are still there");
  const after = await runtimeInfo();
  assert.ok(after.usedBytes - before.usedBytes > 64 * MB);
  assert.ok(after.memoryBytes - before.memoryBytes < 1.25 * 64 * MB, `${after.memoryBytes}`);
  assert.equal(await firstResult(session, 1024), 2 ** 16);
});

test("tensors check and convert their data", () => {
  assert.deepEqual(new Tensor("int64", [1, 2n]).data, BigInt64Array.of(1n, 2n));
  assert.deepEqual(new Tensor([true, false]).data, Uint8Array.of(1, 0));
  assert.equal(new Tensor(Int16Array.of(1, 2), [2, 1]).type, "int16");
  assert.equal(new Tensor(["a"], []).type, "string");
  assert.deepEqual(ones(2, 3).reshape([3, 2]).dims, [3, 2]);
  assert.equal(new Tensor("int4", Uint8Array.of(0x21, 3), [3]).size, 3);
  assert.throws(() => floats([1, 2], [3]), /2 elements do not make a float32\[3\]/);
  assert.throws(() => floats([1], [-1, -1]), /dims/);
  assert.throws(() => floats(Int32Array.of(1)), /must be a Float32Array/);
  assert.throws(() => new Tensor("bfloat16", [1.5]), /must be a Uint16Array/);
  assert.throws(() => new Tensor("toString", [1]), /no tensor type/);
  const disposed = ones(1);
  disposed.dispose();
  assert.throws(() => disposed.data, /disposed/);
});

test("a model comes from any source", async () => {
  const path = `${examples}/neg.onnx`;
  const bytes = new Uint8Array(readFileSync(path));
  const padded = Uint8Array.of(9, 9, ...bytes, 9);
  for (const source of [
    [path],
    [pathToFileURL(path)],
    [bytes],
    [bytes.buffer],
    [padded.subarray(2, -1)],
    [padded.buffer, 2, bytes.length, {}],
    [new File([bytes], "neg.onnx")],
    [new Response(bytes)],
  ]) {
    const session = await InferenceSession.create(...source);
    assert.deepEqual((await session.run({ x: ones(2, 3) })).y.data, new Float32Array(6).fill(-1));
  }
});

test("external data is given, or found beside the model and nowhere else", async (t) => {
  const name = "my weights#1.bin";
  const [bytes, data] = ["external.onnx", name].map((file) => readFileSync(`${models}/${file}`));
  const create = (...externalData) => InferenceSession.create(bytes, { externalData });
  assert.equal(await firstResult(await create({ path: `./${name}`, data })), 4);
  assert.equal(await firstResult(await create(new File([data], name))), 4);
  assert.equal(await firstResult(await model("external")), 4);
  await assert.rejects(create(), /"my weights#1.bin": it is not among the options' externalData/);
  await assert.rejects(create({ path: name, data: data.subarray(1) }), /are needed at offset/);
  await assert.rejects(model("escaping"), /not among/);

  const files = { "/a/external.onnx?v=2": bytes, "/a/my%20weights%231.bin": data };
  const server = createServer(({ url }, reply) =>
    reply.writeHead(files[url] ? 200 : 404).end(files[url]),
  );
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  t.after(() => server.close());
  const site = `http://127.0.0.1:${server.address().port}`;
  assert.equal(await firstResult(await InferenceSession.create(`${site}/a/external.onnx?v=2`)), 4);
  await assert.rejects(InferenceSession.create(`${site}/b.onnx`), /cannot open .*b\.onnx.* 404/);
});

test("a bad model is an Error with the usual message", async () => {
  const whole = readFileSync(`${models}/large.onnx`);
  await assert.rejects(InferenceSession.create(whole.subarray(0, MB)), /truncated/);
  await assert.rejects(InferenceSession.create(new Uint8Array()), /the model is empty/);
  await assert.rejects(InferenceSession.create(Buffer.from("<html>")), /is an HTML page/);
  await assert.rejects(InferenceSession.create(7), TypeError);
  await assert.rejects(model("absent"), /cannot open .*absent\.onnx/);
  await assert.rejects(model("oversized"), /2147483650,2/);
  await assert.rejects(example("custom_scale"), { code: "not_implemented", message: /Scale/ });
  await assert.rejects(example("neg", { precision: "rough" }), /"exact" or "fast"/);
});

test("a damaged model loads or is refused", async () => {
  const bytes = readFileSync(`${examples}/classifier.onnx`);
  for (let at = 0; at < bytes.length; at++) {
    const damaged = Uint8Array.from(bytes, (byte, i) => (i === at ? byte ^ 0x83 : byte));
    await InferenceSession.create(damaged).then(
      (session) => session.release(),
      (error) => assert.ok(error.code, error),
    );
  }
});

test("a session describes its model", async () => {
  const session = await example("classifier");
  assert.deepEqual([session.inputNames, session.outputNames], [["x"], ["probabilities"]]);
  const { type, shape, isTensor } = session.inputMetadata[0];
  assert.deepEqual([type, shape, isTensor], ["float32", ["batch", 3], true]);
  const fixed = await example("classifier", { freeDimensionOverrides: { batch: 5 } });
  assert.deepEqual(fixed.inputMetadata[0].shape, [5, 3]);
  const counts = countOperators(readFileSync(`${examples}/branch.onnx`));
  assert.deepEqual(Object.fromEntries(counts), { If: 1, Neg: 1, Abs: 1 });
});

test("a run takes defaults, fetches and tensors to fill", async () => {
  const session = new Proxy(await model("two_outputs"), {});
  const x = floats([1, 2]);
  assert.deepEqual(session.inputNames, ["x"]);
  assert.deepEqual([...(await session.run({ x }, { logSeverityLevel: 3 })).sum.data], [11, 12]);
  assert.deepEqual([...(await session.run({ x, shift: floats([1]) })).sum.data], [2, 3]);
  assert.deepEqual(Object.keys(await session.run({ x }, ["negated"])), ["negated"]);
  const negated = floats([0, 0]);
  assert.equal((await session.run({ x }, { negated })).negated, negated);
  assert.deepEqual([...negated.data], [-1, -2]);
  await assert.rejects(session.run({ x }, { negated: floats([0]) }), /does not fit/);
  await assert.rejects(session.run({ x }, ["other"]), /no output named "other"/);
});

test("sequences and maps are arrays and Maps", async () => {
  const { y } = await (await model("labels")).run({ x: floats([0.25, 0.75], [1, 2]) });
  assert.deepEqual(y, [new Map(Object.entries({ no: 0.25, naïve: 0.75 }))]);
});

test("a bad input leaves the session usable", async () => {
  const session = await example("neg");
  await assert.rejects(session.run({}), /input "x" is missing/);
  await assert.rejects(session.run({ z: ones(2, 3) }), /no input named "z"/);
  await assert.rejects(session.run({ x: ones(3, 2) }), /is float32\[3,2\], but the model takes/);
  await assert.rejects(session.run({ x: 5 }), /input "x": it is not a Tensor/);
  const lying = { type: "float32", dims: [2, 3], data: new Float64Array(6) };
  await assert.rejects(session.run({ x: lying }), /does not make a float32\[2,3\]/);
  assert.equal((await session.run({ x: ones(2, 3) })).y.data[5], -1);
  await session.release();
  await session.release();
  await assert.rejects(session.run({ x: ones(2, 3) }), /released/);
});

test("state is carried from run to run", async () => {
  const session = await example("level_meter", { state: { next_state: "state" } });
  const level = async () => (await session.run({ frame: ones(512) })).level.data[0];
  assert.deepEqual([await level(), await level()], [0.5, 0.75]);
  session.resetState();
  assert.equal(await level(), 0.5);
});

test("nodes are timed, and a run can be", async () => {
  const session = await example("neg", { enableProfiling: true });
  for (let i = 0; i < 3; i++) await session.run({ x: ones(2, 3) });
  const [{ op, calls, shapes, seconds }] = session.profile();
  assert.deepEqual([op, calls, shapes], ["Neg", 3, "float32[2,3] -> float32[2,3]"]);
  assert.ok(seconds >= 0 && seconds < 10);
  const endless = await model("endless", { timeout: 0.05 });
  await assert.rejects(endless.run({ go: new Tensor([true], []) }), { code: "timed_out" });
});

test("deeply nested graphs fit the stack", async () => {
  const outputs = await (await model("nested")).run({ go: new Tensor([true], []), x: ones(1) });
  assert.equal(Object.values(outputs)[0].data[0], -1);
});

test("memory stays flat over 1,000 sessions and 100,000 runs", async () => {
  const x = ones(4, 3);
  const session = await example("classifier");
  const bytes = readFileSync(`${examples}/classifier.onnx`);
  const work = async (sessions, runs) => {
    for (let i = 0; i < sessions; i++) {
      const fresh = await InferenceSession.create(bytes);
      await fresh.run({ x });
      await assert.rejects(fresh.run({ x: ones(1) }));
      await fresh.release();
      await assert.rejects(InferenceSession.create(bytes.subarray(0, 50)));
    }
    for (let i = 0; i < runs; i++) await session.run({ x }, ["probabilities"]);
    return runtimeInfo();
  };
  const [before, after] = [await work(10, 10), await work(1000, 100_000)];
  assert.equal(after.memoryBytes, before.memoryBytes);
  // The allocator's rounding may differ, but a leak would take 16 bytes each time.
  assert.ok(after.usedBytes - before.usedBytes < 1000, `${after.usedBytes - before.usedBytes}`);
});

test("running out of memory is an Error, and the session stays usable", async () => {
  const outOfMemory = { code: "out_of_memory", message: /memory/ };
  const fill = await model("fill");
  for (const dims of [[2 ** 32], [2 ** 30], [2 ** 16, 2 ** 16], [2 ** 32 + 1]]) {
    await assert.rejects(fill.run({ shape: sizes(...dims) }), outOfMemory);
  }
  assert.equal((await fill.run({ shape: sizes(3) })).y.data[0], 0);
  const limited = await model("fill", { maxMemory: MB });
  await assert.rejects(limited.run({ shape: sizes(MB) }), /memory limit/);

  // Each session keeps 1.3 GB, so the third lies beyond 2 GB, and the fourth has no room.
  const feeds = { a: ones(18_000, 1), b: ones(1, 18_000) };
  const sessions = await Promise.all([1, 2, 3, 4].map(() => model("outer")));
  for (const each of sessions.slice(0, 3)) assert.equal((await each.run(feeds)).y.data[0], 1);
  await assert.rejects(sessions[3].run(feeds), outOfMemory);
  assert.equal(await firstResult(await model("large"), 1024), 2 ** 16);
  await sessions[0].release();
  assert.equal((await sessions[3].run(feeds)).y.data[0], 1);
});
