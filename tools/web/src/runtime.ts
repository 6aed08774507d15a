// Chooses one of the four builds, and starts it.

import startAlone from "glue";
import { CApi, type Exports } from "./c-api.js";
import { env } from "./env.js";
import { isFile, isNode, readWhole } from "./sources.js";

/** @internal */
export type Glue = (settings: {
  workers: number;
  instantiateWasm(
    imports: WebAssembly.Imports,
    done: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
  ): void;
}) => Promise<{ addFunction(callback: (...values: never[]) => unknown, types: string): number }>;

/** @internal Fills `target`, or throws. */
export type Reader = (location: string, offset: number, target: Uint8Array) => void;

/** @internal */
export interface Runtime {
  api: CApi;
  threads: number;
  relaxedSimd: boolean;
  /** What every session's options are copied from. They take external data from `reader`. */
  options: number;
  reader?: Reader;
}

export interface RuntimeInfo {
  threads: number;
  /** Judged by the name of the file, so false for a wasmBinary. */
  relaxedSimd: boolean;
  /** The size of WebAssembly's memory, which never shrinks, and how much of it is in use. */
  memoryBytes: number;
  usedBytes: number;
}

// (module (func (param v128) (result v128) local.get 0 i32x4.relaxed_trunc_f32x4_s))
// biome-ignore format: a section on each line
const RELAXED_PROBE = Uint8Array.of(
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 6, 1, 96, 1, 123, 1, 123,
  3, 2, 1, 0,
  10, 9, 1, 7, 0, 32, 0, 253, 129, 2, 11,
);

async function compile(place: string | URL): Promise<WebAssembly.Module> {
  if (isFile(place)) return WebAssembly.compile(await readWhole(place));
  const response = await fetch(place);
  return response.ok && response.headers.get("content-type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await readWhole(response));
}

async function start(glue: Glue, module: WebAssembly.Module, threads: number, relaxed: boolean) {
  let api!: () => CApi;
  const started = await new Promise<Awaited<ReturnType<Glue>>>((resolve, reject) => {
    glue({
      workers: threads - 1,
      instantiateWasm(imports, done) {
        const adopt = (instance: WebAssembly.Instance) => {
          const memory = instance.exports.memory ?? imports.env.memory;
          api = () => new CApi(instance.exports as Exports, memory as WebAssembly.Memory);
          done(instance, module);
        };
        WebAssembly.instantiate(module, imports).then(adopt).catch(reject);
      },
    }).then(resolve, reject);
  });

  const runtime: Runtime = { api: api(), threads, relaxedSimd: relaxed, options: 0 };
  const { c } = runtime.api;
  const readExternal = (_: number, name: number, offset: bigint, target: number, size: number) => {
    const { api, reader } = runtime;
    try {
      reader?.(api.text(name), Number(offset), api.bytes(target, size));
      return 0;
    } catch (error) {
      return api.string((error as Error).message);
    }
  };
  runtime.options = runtime.api.make(c.onnxrun_options_create);
  runtime.api.check(c.onnxrun_options_share_threads(runtime.options, threads));
  const callback = started.addFunction(readExternal, "iiijii");
  runtime.api.check(c.onnxrun_options_set_external_reader(runtime.options, callback, 0));
  return runtime;
}

function threadsWanted(): number {
  const { numThreads } = env.wasm;
  if (!isNode && !globalThis.crossOriginIsolated) return 1;
  if (Number.isInteger(numThreads) && Number(numThreads) > 0) return Number(numThreads);
  if (isNode) return 1;
  // Half of them are often hyperthreads or slow cores.
  const cores = navigator.hardwareConcurrency || 1;
  return Math.min(cores, 4, Math.max(2, Math.ceil(cores / 2)));
}

/** The ways to start, best first. A bundler or a server may have left out all but one file. */
function* attempts(): Generator<() => Promise<Runtime>> {
  const { simd, wasmBinary, wasmPaths } = env.wasm;
  const relaxed = simd !== "fixed" && simd !== false && WebAssembly.validate(RELAXED_PROBE);
  const threads = threadsWanted();
  const alone = (place: string | URL) => async () =>
    start(startAlone, await compile(place), 1, /relaxed[^/]*$/.test(`${place}`));

  if (wasmBinary) {
    yield async () =>
      start(startAlone, await WebAssembly.compile(wasmBinary as BufferSource), 1, false);
  }
  // A program that was written for onnxruntime-web may name that package's files.
  const named = typeof wasmPaths === "object" ? wasmPaths?.wasm : undefined;
  if (named && !/ort-wasm[^/]*$/.test(`${named}`)) yield alone(named);

  const folders = [import.meta.url.replace(/[^/]*([?#].*)?$/, "")];
  if (typeof wasmPaths === "string") folders.unshift(wasmPaths);
  for (const folder of threads > 1 ? folders : []) {
    yield async () => {
      const base = isNode ? import.meta.url : location.href;
      const script = new URL(`${folder}onnxrun.threads.mjs`, base);
      if (!isNode && script.origin !== location.origin) throw new Error("workers need our origin");
      const [glue, module] = await Promise.all([
        import(/* webpackIgnore: true */ /* @vite-ignore */ script.href),
        compile(`${folder}onnxrun${relaxed ? ".relaxed" : ""}.threads.wasm`),
      ]);
      return start(glue.default, module, threads, relaxed);
    };
  }
  if (typeof wasmPaths === "string") {
    if (relaxed) yield alone(`${wasmPaths}onnxrun.relaxed.wasm`);
    yield alone(`${wasmPaths}onnxrun.wasm`);
  }
  // Bundlers find the files by these very expressions.
  if (relaxed) yield alone(new URL("onnxrun.relaxed.wasm", import.meta.url));
  yield alone(new URL("onnxrun.wasm", import.meta.url));
}

let starting: Promise<Runtime> | undefined;

async function startBest(): Promise<Runtime> {
  let cause: unknown;
  for (const attempt of attempts()) {
    try {
      return await attempt();
    } catch (error) {
      cause = error;
    }
  }
  starting = undefined;
  throw new Error(`cannot start onnxrun.wasm: ${(cause as Error).message}`, { cause });
}

/** @internal */
export function getRuntime(): Promise<Runtime> {
  starting ??= startBest();
  return starting;
}

/** Starts the runtime if need be, and tells which build it is and how much memory it takes. */
export async function runtimeInfo(): Promise<RuntimeInfo> {
  const { api, threads, relaxedSimd } = await getRuntime();
  const usedBytes = api.scope(() => {
    // A struct mallinfo has ten words, and uordblks is the eighth.
    const info = api.allocate(40);
    api.c.mallinfo(info);
    return api.word(info, 7);
  });
  return { threads, relaxedSimd, memoryBytes: api.memory.buffer.byteLength, usedBytes };
}
