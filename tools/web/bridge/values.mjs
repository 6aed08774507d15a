// The other end of values.py.

const ARRAYS = [
  [/^(float32|complex64)$/, Float32Array],
  [/^(float64|complex128)$/, Float64Array],
  [/^int8$/, Int8Array],
  [/^int16$/, Int16Array],
  [/^int32$/, Int32Array],
  [/^int64$/, BigInt64Array],
  [/16$/, Uint16Array],
  [/^uint32$/, Uint32Array],
  [/^uint64$/, BigUint64Array],
  [/./, Uint8Array],
];

/** `tensor` makes one from a type, data and dims. */
export function decode(value, tensor) {
  if (value === null || Array.isArray(value)) return value?.map((x) => decode(x, tensor)) ?? null;
  if (value.entries) return new Map(value.entries);
  const { type, data, dims } = value;
  if (type === "string") return tensor(type, data, dims);
  const [, TypedArray] = ARRAYS.find(([pattern]) => pattern.test(type));
  return tensor(type, new TypedArray(new Uint8Array(Buffer.from(data, "base64")).buffer), dims);
}

export function encode(value) {
  if (value === null || Array.isArray(value)) return value?.map(encode) ?? null;
  if (value instanceof Map) {
    const plain = (part) => (typeof part === "bigint" ? Number(part) : part);
    return { entries: [...value].map((pair) => pair.map(plain)) };
  }
  const { type, data, dims } = value;
  if (type === "string") return { type, dims, data };
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return { type, dims, data: bytes.toString("base64") };
}

export const decodeFeeds = (feeds, tensor) =>
  Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, decode(x, tensor)]));
