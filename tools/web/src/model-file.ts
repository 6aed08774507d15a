// The little of ONNX's protobuf encoding that is read outside WebAssembly.

const MODEL = { graph: 7 };
const GRAPH = { node: 1, initializer: 5 };
const NODE = { opType: 4, attribute: 5, domain: 7 };
const ATTRIBUTE = { graph: 6 };
const TENSOR = { rawData: 9, externalData: 13, dataLocation: 14 };
const ENTRY = { key: 1, value: 2 };

const [VARINT, FIXED64, DELIMITED, FIXED32] = [0, 1, 2, 5];
const EXTERNAL = 1;
const LEAST_BYTES_TO_LEAVE_OUT = 16384;

/** The location of external data that stands for the model's own file. */
export const OWN_FILE = "(the model)";

/** Visits the fields that have a length. The last three arguments are offsets in `message`. */
function forEachField(
  message: Uint8Array,
  visit: (field: number, start: number, contents: number, end: number) => void,
): void {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; at < message.length && scale < 2 ** 70; scale *= 128) {
      value += (message[at] & 127) * scale;
      if (message[at++] < 128) return value;
    }
    throw new SyntaxError("the model cannot be parsed");
  };
  while (at < message.length) {
    const start = at;
    const tag = varint();
    const type = tag % 8;
    const number = type === VARINT || type === DELIMITED ? varint() : 0;
    const contents = at;
    at += type === DELIMITED ? number : type === FIXED64 ? 8 : type === FIXED32 ? 4 : 0;
    if (!(at <= message.length) || (type > DELIMITED && type !== FIXED32)) {
      throw new SyntaxError("the model cannot be parsed");
    }
    if (type === DELIMITED) visit(Math.floor(tag / 8), start, contents, at);
  }
}

function all(message: Uint8Array, wanted: number): Uint8Array[] {
  const found: Uint8Array[] = [];
  forEachField(message, (field, _, contents, end) => {
    if (field === wanted) found.push(message.subarray(contents, end));
  });
  return found;
}

const decoder = new TextDecoder();
const encoder = new TextEncoder();
const text = (message: Uint8Array, field: number) =>
  decoder.decode(all(message, field).pop()?.slice());

function encode(field: number, parts: Uint8Array[]): Uint8Array[] {
  const header = [field * 8 + DELIMITED];
  let length = parts.reduce((sum, part) => sum + part.length, 0);
  for (; length >= 128; length = Math.floor(length / 128)) header.push(128 + (length % 128));
  return [Uint8Array.of(...header, length), ...parts];
}

/** `message` in parts, with each field of this number replaced, unless `change` returns nothing. */
function rewrite(
  message: Uint8Array,
  wanted: number,
  change: (contents: Uint8Array) => Uint8Array[] | undefined,
): Uint8Array[] {
  const parts: Uint8Array[] = [];
  let kept = 0;
  forEachField(message, (field, start, contents, end) => {
    const changed = field === wanted && change(message.subarray(contents, end));
    if (!changed) return;
    parts.push(message.subarray(kept, start));
    for (const part of changed) parts.push(part);
    kept = end;
  });
  parts.push(message.subarray(kept));
  return parts;
}

/**
 * @internal
 * The model in parts, with its large initializers as external data in OWN_FILE, and the locations
 * of its real external data. WebAssembly's memory never shrinks, so a copy of the whole file beside
 * the packed weights would double it for good.
 */
export function withoutWeights(model: Uint8Array): { parts: Uint8Array[]; locations: Set<string> } {
  const locations = new Set<string>();
  const entry = (key: string, value: string | number) =>
    encode(TENSOR.externalData, [
      ...encode(ENTRY.key, [encoder.encode(key)]),
      ...encode(ENTRY.value, [encoder.encode(`${value}`)]),
    ]);
  const refer = (data: Uint8Array) => [
    Uint8Array.of(TENSOR.dataLocation * 8 + VARINT, EXTERNAL),
    ...entry("location", OWN_FILE),
    ...entry("offset", data.byteOffset - model.byteOffset),
    ...entry("length", data.length),
  ];
  const lighten = (tensor: Uint8Array) => {
    const entries = all(tensor, TENSOR.externalData);
    for (const each of entries) {
      if (text(each, ENTRY.key) === "location") locations.add(text(each, ENTRY.value));
    }
    const data = all(tensor, TENSOR.rawData).pop();
    if (entries.length > 0 || !data || data.length < LEAST_BYTES_TO_LEAVE_OUT) return undefined;
    return encode(GRAPH.initializer, [
      ...rewrite(tensor, TENSOR.rawData, () => []),
      ...refer(data),
    ]);
  };
  try {
    const parts = rewrite(model, MODEL.graph, (graph) =>
      encode(MODEL.graph, rewrite(graph, GRAPH.initializer, lighten)),
    );
    return { parts, locations };
  } catch (error) {
    // The loader will say what is wrong with it.
    if (error instanceof SyntaxError) return { parts: [model], locations: new Set() };
    throw error;
  }
}

/** How often each operator stands in a model's graph and its bodies, whether we have it or not. */
export function countOperators(model: Uint8Array): Map<string, number> {
  const counts = new Map<string, number>();
  const graphs = all(model, MODEL.graph);
  for (const graph of graphs) {
    for (const node of all(graph, GRAPH.node)) {
      const domain = text(node, NODE.domain).replace(/^ai\.onnx$/, "");
      const name = (domain && `${domain}:`) + text(node, NODE.opType);
      counts.set(name, (counts.get(name) ?? 0) + 1);
      graphs.push(...all(node, NODE.attribute).flatMap((each) => all(each, ATTRIBUTE.graph)));
    }
  }
  return counts;
}
