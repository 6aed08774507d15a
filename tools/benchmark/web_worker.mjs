// Times one runtime on one model and thread, and prints JSON. web.py writes the job to its input.

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { decodeFeeds, encode } from "../web/bridge/values.mjs";

// Each of these starts a runtime, and gives a function that loads a model and gives one to run it.

async function onnxrun({ script, simd }) {
  const ort = await import(pathToFileURL(script));
  ort.env.wasm.simd = simd;
  return async (model) => {
    const session = await ort.InferenceSession.create(model);
    return async (feeds) => Object.values(await session.run(feeds));
  };
}

// Through the exports that onnxruntime-web's own JavaScript calls, with none of its checks.
async function peer({ script, outputs }, wasmBinary) {
  const ort = await (await import(pathToFileURL(script))).default({ wasmBinary, numThreads: 1 });
  const check = (status) => {
    if (status !== 0) throw new Error(`onnxruntime-web failed with status ${status}`);
  };
  const copy = (array) => {
    const pointer = ort._malloc(array.byteLength);
    ort.HEAPU8.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength), pointer);
    return pointer;
  };
  const words = (values) => copy(Uint32Array.from(values));
  const names = (texts) => words(texts.map((text) => copy(Buffer.from(`${text}\0`))));
  const TYPES = { float32: 1, int32: 6, int64: 7 };
  const [ALL_OPTIMIZATIONS, ERRORS_ONLY, ON_CPU] = [99, 3, 1];
  check(ort._OrtInit(1, ERRORS_ONLY));

  return async (model, inputs) => {
    const options = ort._OrtCreateSessionOptions(
      ALL_OPTIMIZATIONS,
      0,
      0,
      0,
      0,
      0,
      0,
      ERRORS_ONLY,
      0,
      0,
    );
    const bytes = copy(model);
    const session = await ort._OrtCreateSession(bytes, model.length, options);
    ort._free(bytes);
    const [inputNames, outputNames] = [names(inputs), names(outputs)];
    const [given, results, fields] = [inputs.length, outputs.length, 4].map((n) =>
      ort._malloc(4 * n),
    );
    const runOptions = ort._OrtCreateRunOptions(ERRORS_ONLY, 0, 0, 0);
    return async (feeds) => {
      const held = Object.values(feeds).map(({ type, data, dims }, i) => {
        const [elements, shape] = [copy(data), words(dims)];
        const tensor = ort._OrtCreateTensor(
          TYPES[type],
          elements,
          data.byteLength,
          shape,
          dims.length,
          ON_CPU,
        );
        ort.HEAPU32[given / 4 + i] = tensor;
        ort._free(shape);
        return [tensor, elements];
      });
      ort.HEAPU32.fill(0, results / 4, results / 4 + outputs.length);
      check(
        await ort._OrtRun(
          session,
          inputNames,
          given,
          inputs.length,
          outputNames,
          outputs.length,
          results,
          runOptions,
        ),
      );
      for (const [tensor, elements] of held) {
        ort._OrtReleaseTensor(tensor);
        ort._free(elements);
      }
      return outputs.map((_, i) => {
        const tensor = ort.HEAPU32[results / 4 + i];
        check(ort._OrtGetTensorData(tensor, fields, fields + 4, fields + 8, fields + 12));
        const [type, elements, shape, rank] = ort.HEAPU32.subarray(fields / 4, fields / 4 + 4);
        if (type !== TYPES.float32) throw new Error("only float32 outputs are read");
        const dims = [...ort.HEAPU32.subarray(shape / 4, shape / 4 + rank)];
        const size = dims.reduce((product, n) => product * n, 1);
        const data = new Float32Array(ort.HEAPU8.buffer, elements, size).slice();
        ort._OrtFree(shape);
        ort._OrtReleaseTensor(tensor);
        return { type: "float32", dims, data };
      });
    };
  };
}

const job = JSON.parse(readFileSync(0, "utf8"));
const model = readFileSync(job.model);
const feeds = decodeFeeds(job.feeds, (type, data, dims) => ({ type, data, dims }));
const binary = job.isPeer && readFileSync(job.script.replace(/mjs$/, "wasm"));

const start = performance.now();
const load = await (job.isPeer ? peer : onnxrun)(job, binary);
const run = await load(model, Object.keys(feeds));
let outputs = await run(feeds);
const first = performance.now();

// Only the last quarter counts, so that the engine has optimised what is hot.
const samples = [];
for (let now = first; now < first + 1000 * job.seconds; ) {
  outputs = await run(feeds);
  samples.push(performance.now() - now);
  now = performance.now();
}
const steady = samples.slice(0.75 * samples.length).sort((a, b) => a - b);
const report = JSON.stringify({
  first_result_us: 1000 * (first - start),
  run_us: 1000 * (steady[steady.length >> 1] ?? 0),
  // getrusage would count the parent's memory too.
  peak_bytes: 1024 * readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1],
  outputs: outputs.map(encode),
});
// Ending at once saves waiting for the engine to finish optimising.
process.stdout.write(report, () => process.reallyExit(0));
