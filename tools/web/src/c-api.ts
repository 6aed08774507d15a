// Calling onnxrun.h. The build exports the functions that this file names.

/** Pointers, handles, sizes and statuses are all numbers, and 64-bit integers are bigints. */
type CFunction = (...values: (number | bigint | boolean)[]) => number;

export type Exports = Record<
  | "malloc"
  | "free"
  | "mallinfo"
  | "onnxrun_last_error"
  | "onnxrun_last_error_code"
  | "onnxrun_options_create"
  | "onnxrun_options_copy"
  | "onnxrun_options_free"
  | "onnxrun_options_set_optimize"
  | "onnxrun_options_set_precision"
  | "onnxrun_options_set_external_reader"
  | "onnxrun_options_set_max_memory"
  | "onnxrun_options_set_timeout"
  | "onnxrun_options_set_profile"
  | "onnxrun_options_set_threads"
  | "onnxrun_options_share_threads"
  | "onnxrun_options_add_dimension"
  | "onnxrun_options_add_state"
  | "onnxrun_model_load_memory"
  | "onnxrun_model_free"
  | "onnxrun_model_input"
  | "onnxrun_model_output"
  | "onnxrun_session_create"
  | "onnxrun_session_free"
  | "onnxrun_session_run_with"
  | "onnxrun_session_reset_state"
  | "onnxrun_session_profile"
  | "onnxrun_run_options_create"
  | "onnxrun_run_options_free"
  | "onnxrun_run_options_select_output"
  | "onnxrun_tensor_create"
  | "onnxrun_tensor_set_string"
  | "onnxrun_sequence_create"
  | "onnxrun_map_create"
  | "onnxrun_value_free"
  | "onnxrun_value_kind"
  | "onnxrun_value_size"
  | "onnxrun_tensor_dtype"
  | "onnxrun_tensor_rank"
  | "onnxrun_tensor_shape"
  | "onnxrun_tensor_data"
  | "onnxrun_tensor_string"
  | "onnxrun_sequence_item"
  | "onnxrun_map_keys"
  | "onnxrun_map_values",
  CFunction
>;

/** By onnxrun_error_code. */
const CODES = [
  "failed",
  "invalid_argument",
  "no_such_file",
  "invalid_protobuf",
  "invalid_model",
  "not_implemented",
  "out_of_memory",
  "cancelled",
  "timed_out",
] as const;

export const failure = (code: (typeof CODES)[number], message: string) =>
  Object.assign(new Error(message), { code });

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** A pointer beyond 2 GB arrives as a negative number, which every method here takes. */
export class CApi {
  #view: DataView;
  /** Pairs of a function and what it frees when the innermost scope ends. */
  readonly #owned: [CFunction, number][] = [];
  readonly #result: number;

  constructor(
    readonly c: Exports,
    readonly memory: WebAssembly.Memory,
  ) {
    this.#view = new DataView(memory.buffer);
    this.#result = c.malloc(4);
  }

  /** Valid until the next call of C, which may grow the memory. */
  get view(): DataView {
    const buffer = this.memory.buffer;
    if (this.#view.buffer !== buffer) this.#view = new DataView(buffer);
    return this.#view;
  }

  bytes(pointer: number, length?: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, pointer >>> 0, length);
  }

  word(pointer: number, index = 0): number {
    return this.view.getUint32((pointer >>> 0) + 4 * index, true);
  }

  int64s(pointer: number, count: number): number[] {
    const view = this.view;
    const numbers = [];
    for (let i = 0; i < count; i++) {
      numbers.push(Number(view.getBigInt64((pointer >>> 0) + 8 * i, true)));
    }
    return numbers;
  }

  text(pointer: number, length = this.bytes(pointer).indexOf(0)): string {
    // A decoder refuses shared memory, so this copies.
    return decoder.decode(this.bytes(pointer, length).slice());
  }

  check(status: number): void {
    if (status === 0) return;
    throw failure(CODES[this.c.onnxrun_last_error_code()], this.text(this.c.onnxrun_last_error()));
  }

  /** Does `work`, and then frees all that it has passed to own() or got from the methods below. */
  scope<T>(work: () => T): T {
    const outer = this.#owned.length;
    try {
      return work();
    } finally {
      for (const [free, pointer] of this.#owned.splice(outer)) free(pointer);
    }
  }

  own(free: CFunction, pointer: number): number {
    this.#owned.push([free, pointer]);
    return pointer;
  }

  /** The handle that `create` writes through its last argument. */
  make(create: CFunction, ...values: number[]): number {
    this.check(create(...values, this.#result));
    return this.word(this.#result);
  }

  allocate(bytes: number): number {
    const pointer = bytes < 2 ** 31 ? this.c.malloc(bytes + 1) >>> 0 : 0;
    if (pointer !== 0) return this.own(this.c.free, pointer);
    throw failure("out_of_memory", `out of memory: cannot allocate ${Math.round(bytes / 1e6)} MB`);
  }

  /** The parts end to end, and then a NUL. Returns the pointer, and the length without that. */
  copy(parts: Uint8Array[]): [number, number] {
    const length = parts.reduce((sum, part) => sum + part.length, 0);
    const pointer = this.allocate(length);
    const target = this.bytes(pointer, length + 1);
    let at = 0;
    for (const part of parts) {
      target.set(part, at);
      at += part.length;
    }
    target[length] = 0;
    return [pointer, length];
  }

  sizedString(text: string): [number, number] {
    return this.copy([encoder.encode(text)]);
  }

  string(text: string): number {
    return this.sizedString(text)[0];
  }

  words(values: readonly number[]): number {
    const pointer = this.allocate(4 * values.length);
    const view = this.view;
    for (let i = 0; i < values.length; i++) view.setUint32(pointer + 4 * i, values[i], true);
    return pointer;
  }

  shape(dims: readonly number[]): number {
    const pointer = this.allocate(8 * dims.length);
    const view = this.view;
    for (let i = 0; i < dims.length; i++) view.setBigInt64(pointer + 8 * i, BigInt(dims[i]), true);
    return pointer;
  }
}
