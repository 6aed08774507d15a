/** Settings that are read once, when the first session is created. */
export interface Env {
  wasm: {
    /** By default, 2 to 4, by the number of cores, where the page is cross-origin isolated, or else 1. */
    numThreads?: number;
    /** "fixed" does without relaxed SIMD, so that every machine gives the same bits. */
    simd?: boolean | "fixed" | "relaxed";
    /** The folder that holds the package's files, or the place of onnxrun.wasm alone. */
    wasmPaths?: string | { wasm?: string | URL; mjs?: string | URL };
    /** The contents of onnxrun.wasm or onnxrun.relaxed.wasm. */
    wasmBinary?: ArrayBuffer | Uint8Array;
    [ignored: string]: unknown;
  };
  versions: { common: string; web: string };
  logLevel?: string;
  debug?: boolean;
  trace?: boolean;
  webgl: Record<string, unknown>;
  webgpu: Record<string, unknown>;
}

declare const VERSION: string;

export const env: Env = {
  wasm: {},
  versions: { common: VERSION, web: VERSION },
  webgl: {},
  webgpu: {},
};
