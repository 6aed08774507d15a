// From a model's source and options to the handles of a model and a session.

import type { Blocks } from "./blocks.js";
import { type CApi, failure } from "./c-api.js";
import { OWN_FILE, withoutWeights } from "./model-file.js";
import { getRuntime, type Reader, type Runtime } from "./runtime.js";
import { beside, isPlace, read, type Source } from "./sources.js";

export interface SessionOptions {
  /** Files of external data. Those of a model that comes from a URL or a path are found beside it. */
  externalData?: readonly (string | File | { path: string; data: Source })[];
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  graphOptimizationLevel?: "disabled" | "basic" | "extended" | "layout" | "all";
  /** Times every node, for profile(). */
  enableProfiling?: boolean;
  /** 1 keeps this session's work on the calling thread. */
  intraOpNumThreads?: number;
  /** Outputs that stay in the session, each with the input that it feeds on the next run. */
  state?: Readonly<Record<string, string>>;
  /** "fast" lets products of float32 round about as float16 would. */
  precision?: "exact" | "fast";
  /** The most bytes that the session's tensors may take. */
  maxMemory?: number;
  /** A run that takes more seconds than this fails. */
  timeout?: number;
  /** onnxruntime-web's other options, executionProviders among them, have no effect. */
  [ignored: string]: unknown;
}

const normal = (location: string) => location.replace(/^(\.\/)+/, "");

async function readExternalFiles(source: Source, locations: Set<string>, options: SessionOptions) {
  const sources = new Map<string, Source>();
  for (const location of locations) {
    const place = isPlace(source) && beside(source, location);
    if (place) sources.set(normal(location), place);
  }
  for (const file of options.externalData ?? []) {
    if (typeof file === "string") sources.set(normal(file), file);
    else if ("data" in file) sources.set(normal(file.path), file.data);
    else sources.set(file.name, file);
  }
  const reading = [...sources].map(async ([name, each]) => [name, await read(each)] as const);
  return new Map(await Promise.all(reading));
}

function readerOf(files: Map<string, Blocks>): Reader {
  return (location, offset, target) => {
    const file = files.get(normal(location));
    if (!file) throw new Error("it is not among the options' externalData");
    if (offset + target.length > file.length) {
      throw new Error(
        `it has ${file.length} bytes, but ${target.length} are needed at offset ${offset}`,
      );
    }
    // The loader reads initializers once, in order. Tensors may share real external data.
    file.read(offset, target, location === OWN_FILE);
  };
}

function makeOptions({ api, options: defaults }: Runtime, options: SessionOptions): number {
  const { c } = api;
  const handle = api.own(c.onnxrun_options_free, api.make(c.onnxrun_options_copy, defaults));
  c.onnxrun_options_set_optimize(handle, options.graphOptimizationLevel !== "disabled");
  c.onnxrun_options_set_profile(handle, Boolean(options.enableProfiling));
  c.onnxrun_options_set_max_memory(handle, Math.min(options.maxMemory ?? 0, 2 ** 32 - 1));
  c.onnxrun_options_set_timeout(handle, options.timeout ?? 0);
  if (options.intraOpNumThreads === 1) c.onnxrun_options_set_threads(handle, 1);
  api.check(c.onnxrun_options_set_precision(handle, api.string(options.precision ?? "exact")));
  for (const [name, size] of Object.entries(options.freeDimensionOverrides ?? {})) {
    if (!Number.isSafeInteger(size)) {
      throw failure("invalid_argument", `the size of "${name}" must be an integer, not ${size}`);
    }
    api.check(c.onnxrun_options_add_dimension(handle, api.string(name), BigInt(size)));
  }
  for (const [output, input] of Object.entries(options.state ?? {})) {
    api.check(c.onnxrun_options_add_state(handle, api.string(output), api.string(input)));
  }
  return handle;
}

/** @internal The model's handle lasts until `use` returns, and the session's is the caller's. */
export async function load<T>(
  source: Source,
  options: SessionOptions,
  use: (api: CApi, model: number, session: number) => T,
): Promise<T> {
  const [runtime, bytes] = await Promise.all([getRuntime(), read(source)]);
  const { parts, locations } = withoutWeights(bytes);
  const files = (await readExternalFiles(source, locations, options)).set(OWN_FILE, bytes);
  const { api } = runtime;
  const { c } = api;
  runtime.reader = readerOf(files);
  try {
    return api.scope(() => {
      const handle = makeOptions(runtime, options);
      const model = api.make(c.onnxrun_model_load_memory, ...api.copy(parts), handle);
      api.own(c.onnxrun_model_free, model);
      return use(api, model, api.make(c.onnxrun_session_create, model, handle));
    });
  } finally {
    runtime.reader = undefined;
  }
}
