import { type CApi, failure } from "./c-api.js";
import { load, type SessionOptions as Options } from "./loading.js";
import type { Source } from "./sources.js";
import { type Tensor, TYPES } from "./tensor.js";
import { get, type OnnxValue, put } from "./values.js";

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type RunOptions = Readonly<Record<string, unknown>>;
  type FeedsType = Readonly<Record<string, OnnxValue>>;
  /** The outputs to compute: their names, or for each a tensor to fill or null. */
  type FetchesType = readonly string[] | Readonly<Record<string, Tensor | null>>;
  /** Sequences, maps and empty optionals come as an OnnxValue, and need a cast. */
  type ReturnType = Record<string, Tensor>;
  type OnnxValueMapType = ReturnType;

  interface ValueMetadata {
    readonly name: string;
    readonly isTensor: boolean;
    readonly type?: Tensor.Type;
    /** A free size is its name, or "". */
    readonly shape?: readonly (number | string)[];
    /** For example "float32[batch,3]" or "sequence<map<int64,float32>>". */
    readonly description: string;
  }

  interface NodeProfile {
    name: string;
    op: string;
    shapes: string;
    calls: number;
    seconds: number;
  }
}

type Declared = InferenceSession.ValueMetadata & { hasDefault: boolean };

/** Reads each onnxrun_info that `at` gives. */
function describe(api: CApi, model: number, at: CApi["c"]["malloc"]): Declared[] {
  const all: Declared[] = [];
  for (let info = at(model, 0); info !== 0; info = at(model, all.length)) {
    const [name, description, dtype, rank, sizes, flag, axisNames] = [0, 1, 2, 3, 4, 5, 6].map(
      (i) => api.word(info, i),
    );
    const shape = api
      .int64s(sizes, rank | 0)
      .map((size, axis) => (size < 0 ? api.text(api.word(axisNames, axis)) : size));
    all.push({
      name: api.text(name),
      isTensor: dtype !== 0,
      ...(dtype !== 0 && { type: TYPES[dtype], shape }),
      description: api.text(description),
      hasDefault: (flag & 0xff) !== 0,
    });
  }
  return all;
}

function positionIn(positions: Map<string, number>, name: string, kind: string): number {
  const position = positions.get(name);
  if (position !== undefined) return position;
  throw failure("invalid_argument", `the model has no ${kind} named "${name}"`);
}

export class InferenceSession {
  /** Without the inputs that have a default, which a run may give too. */
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];

  // Plain properties, since frameworks wrap a session in a Proxy, which hides #private ones.
  private readonly inputs: Declared[];
  private readonly inputPositions: Map<string, number>;
  private readonly outputPositions: Map<string, number>;

  private constructor(
    private readonly api: () => CApi,
    private handle: number,
    private readonly state: Options["state"] & {},
    model: number,
  ) {
    const { c } = api();
    this.inputs = describe(api(), model, c.onnxrun_model_input);
    this.inputMetadata = this.inputs.filter((input) => !input.hasDefault);
    this.outputMetadata = describe(api(), model, c.onnxrun_model_output);
    this.inputNames = this.inputMetadata.map((input) => input.name);
    this.outputNames = this.outputMetadata.map((output) => output.name);
    this.inputPositions = new Map(this.inputs.map((input, i) => [input.name, i]));
    this.outputPositions = new Map(this.outputNames.map((name, i) => [name, i]));
  }

  static create(model: Source, options?: Options): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number | Options,
    options?: Options,
  ): Promise<InferenceSession>;
  static async create(model: Source, ...rest: (number | Options | undefined)[]) {
    const [offset, length] = rest.filter((each) => typeof each === "number");
    const options = rest.find((each) => typeof each === "object") ?? {};
    return load(
      offset === undefined ? model : new Uint8Array(model as ArrayBuffer, offset, length),
      options,
      (api, model, session) =>
        new InferenceSession(() => api, session, { ...options.state }, model),
    );
  }

  run(
    feeds: InferenceSession.FeedsType,
    fetches?: InferenceSession.FetchesType | InferenceSession.RunOptions,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  async run(feeds: InferenceSession.FeedsType, fetches?: object) {
    const api = this.live();
    const { c } = api;
    if (typeof feeds !== "object" || feeds === null || Array.isArray(feeds)) {
      throw new TypeError("the feeds must be an object with a value for each input's name");
    }
    const chosen = this.choose(fetches);
    return api.scope(() => {
      const inputs = this.inputs.map(() => 0);
      for (const name of Object.keys(feeds)) {
        const position = positionIn(this.inputPositions, name, "input");
        try {
          inputs[position] = put(api, feeds[name], this.inputs[position].description);
        } catch (error) {
          (error as Error).message = `input "${name}": ${(error as Error).message}`;
          throw error;
        }
      }
      let selection = 0;
      for (const name of chosen?.keys() ?? []) {
        selection ||= api.own(c.onnxrun_run_options_free, api.make(c.onnxrun_run_options_create));
        const position = positionIn(this.outputPositions, name, "output");
        api.check(c.onnxrun_run_options_select_output(selection, position));
      }

      const count = this.outputNames.length;
      const outputs = api.words(this.outputNames.map(() => 0));
      const given = [api.words(inputs), inputs.length];
      const status = c.onnxrun_session_run_with(this.handle, selection, ...given, outputs, count);
      const results = this.outputNames.map((_, i) =>
        api.own(c.onnxrun_value_free, api.word(outputs, i)),
      );
      api.check(status);
      return Object.fromEntries(
        this.outputNames.flatMap((name, i) =>
          results[i] === 0 || Object.hasOwn(this.state, name)
            ? []
            : [[name, get(api, results[i], chosen?.get(name) ?? undefined)]],
        ),
      );
    });
  }

  /** Forgets the state, so that the next run begins a new stream. */
  resetState(): void {
    const api = this.live();
    api.check(api.c.onnxrun_session_reset_state(this.handle));
  }

  /** Each node's totals since the last call. Needs the option enableProfiling. */
  profile(): InferenceSession.NodeProfile[] {
    const api = this.live();
    return api.scope(() => {
      const results = api.words([0, 0]);
      api.check(api.c.onnxrun_session_profile(this.handle, results, results + 4));
      return Array.from({ length: api.word(results, 1) }, (_, i) => {
        // An onnxrun_node_profile: two numbers of 8 bytes, three pointers and padding.
        const node = api.word(results) + 32 * i;
        const [name, op, shapes] = [4, 5, 6].map((word) => api.text(api.word(node, word)));
        const [calls] = api.int64s(node + 8, 1);
        return { name, op, shapes, calls, seconds: api.view.getFloat64(node, true) };
      });
    });
  }

  startProfiling(): void {}

  /** Prints the profile, as onnxruntime-web does. */
  endProfiling(): void {
    console.table(this.profile());
  }

  async release(): Promise<void> {
    this.api().c.onnxrun_session_free(this.handle);
    this.handle = 0;
  }

  private live(): CApi {
    if (this.handle === 0) throw failure("invalid_argument", "the session has been released");
    return this.api();
  }

  /** An object in which no key is an output holds run options, not fetches. */
  private choose(fetches?: object): Map<string, Tensor | null> | undefined {
    if (Array.isArray(fetches)) {
      if (fetches.length === 0) throw new TypeError("the list of outputs to fetch is empty");
      return new Map(fetches.map((name) => [name, null]));
    }
    if (!fetches) return undefined;
    const named = Object.entries(fetches).filter(([name]) => this.outputPositions.has(name));
    return named.length > 0 ? new Map(named) : undefined;
  }
}
