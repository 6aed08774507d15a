// Copies values into and out of WebAssembly's memory. Handles last as long as the caller's scope.

import { type CApi, failure } from "./c-api.js";
import { arrayClass, isPacked, lengthOf, Tensor, TYPES } from "./tensor.js";

/** A sequence is an array, and an empty optional is null. */
export type OnnxValue = Tensor | OnnxValue[] | Map<string | bigint | number, unknown> | null;

const [NONE, TENSOR, SEQUENCE] = [0, 1, 2];

function make(api: CApi, create: CApi["c"]["malloc"], ...values: number[]): number {
  return api.own(api.c.onnxrun_value_free, api.make(create, ...values));
}

// Any object with a type, dims and data will do, such as another package's Tensor.
function putTensor(api: CApi, { type, dims, data }: Tensor): number {
  const { c } = api;
  const dtype = TYPES.indexOf(type);
  const handle = make(api, c.onnxrun_tensor_create, dtype, api.shape(dims), dims.length);
  const size = c.onnxrun_value_size(handle);
  const width = (arrayClass(type) as { BYTES_PER_ELEMENT?: number }).BYTES_PER_ELEMENT;
  if (data.length !== lengthOf(type, size) || (data as Uint8Array).BYTES_PER_ELEMENT !== width) {
    throw failure("invalid_argument", `its data does not make a ${type}[${dims}]`);
  }
  if (Array.isArray(data)) {
    data.forEach((text, i) => {
      api.scope(() => api.check(c.onnxrun_tensor_set_string(handle, i, ...api.sizedString(text))));
    });
    return handle;
  }
  const source = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  const target = api.bytes(c.onnxrun_tensor_data(handle, dtype));
  if (isPacked(type)) {
    for (let i = 0; i < size; i++) target[i] = (source[i >> 1] >> (4 * (i & 1))) & 15;
  } else if (type === "bool") {
    for (let i = 0; i < size; i++) target[i] = source[i] && 1;
  } else {
    target.set(source);
  }
  return handle;
}

/** `declared` is like "map<int64,float32>", and gives the types that a Map or an array lacks. */
export function put(api: CApi, value: OnnxValue | undefined, declared: string): number {
  if (value === null || value === undefined) return 0;
  if (typeof value === "object" && "dims" in value) return putTensor(api, value);
  const words = declared.replace(/\[.*/s, "").split(/\W+/) as Tensor.Type[];
  const types = words.filter((word) => TYPES.includes(word));
  if (Array.isArray(value)) {
    const items = value.map((item) => put(api, item, declared));
    const dtype = TYPES.indexOf((value[0] as Tensor)?.type ?? types[0] ?? "float32");
    return make(api, api.c.onnxrun_sequence_create, dtype, api.words(items), items.length);
  }
  if (value instanceof Map && types.length === 2) {
    const keys = putTensor(api, new Tensor(types[0], [...value.keys()]));
    const values = putTensor(api, new Tensor(types[1], [...value.values()] as number[]));
    return make(api, api.c.onnxrun_map_create, keys, values);
  }
  throw failure("invalid_argument", `it is not a Tensor; the model takes ${declared}`);
}

function getTensor(api: CApi, handle: number, into?: Tensor): Tensor {
  const { c } = api;
  const dtype = c.onnxrun_tensor_dtype(handle);
  const type = TYPES[dtype];
  const size = c.onnxrun_value_size(handle);
  const dims = api.int64s(c.onnxrun_tensor_shape(handle), c.onnxrun_tensor_rank(handle));
  if (into && (into.type !== type || `${into.dims}` !== `${dims}`)) {
    const message = `a ${type}[${dims}] does not fit the ${into.type}[${into.dims}] given for it`;
    throw failure("invalid_argument", message);
  }
  const tensor = into ?? Tensor.zeros(type, dims);
  const { data } = tensor;
  if (Array.isArray(data)) {
    const length = api.allocate(4);
    for (let i = 0; i < size; i++) {
      data[i] = api.text(c.onnxrun_tensor_string(handle, i, length), api.word(length));
    }
  } else {
    const target = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    const source = api.bytes(
      c.onnxrun_tensor_data(handle, dtype),
      isPacked(type) ? size : target.length,
    );
    if (isPacked(type)) {
      for (let i = 0; i < size; i += 2) target[i >> 1] = source[i] | (source[i + 1] << 4);
    } else {
      target.set(source);
    }
  }
  return tensor;
}

/** A tensor goes `into` the one given, if any. */
export function get(api: CApi, handle: number, into?: Tensor): OnnxValue {
  const { c } = api;
  const kind = c.onnxrun_value_kind(handle);
  if (kind === NONE) return null;
  if (kind === TENSOR) return getTensor(api, handle, into);
  if (kind === SEQUENCE) {
    return Array.from({ length: c.onnxrun_value_size(handle) }, (_, i) =>
      api.scope(() => get(api, make(api, c.onnxrun_sequence_item, handle, i))),
    );
  }
  const keys = getTensor(api, make(api, c.onnxrun_map_keys, handle)).data;
  const values = getTensor(api, make(api, c.onnxrun_map_values, handle)).data;
  return new Map(Array.from(keys as ArrayLike<string | bigint>, (key, i) => [key, values[i]]));
}
