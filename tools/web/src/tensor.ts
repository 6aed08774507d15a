import { fromImage, type ImageOptions, type ImageSource, toImageData } from "./images.js";

/** In the order of ONNX's TensorProto.DataType, from 1. */
const ARRAYS = {
  float32: Float32Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  string: Array,
  bool: Uint8Array,
  float16: Uint16Array,
  float64: Float64Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  complex64: Float32Array,
  complex128: Float64Array,
  bfloat16: Uint16Array,
  float8e4m3fn: Uint8Array,
  float8e4m3fnuz: Uint8Array,
  float8e5m2: Uint8Array,
  float8e5m2fnuz: Uint8Array,
  uint4: Uint8Array,
  int4: Uint8Array,
  float4e2m1: Uint8Array,
  float8e8m0: Uint8Array,
  uint2: Uint8Array,
  int2: Uint8Array,
  float6e2m3: Uint8Array,
  float6e3m2: Uint8Array,
};

type Type = keyof typeof ARRAYS;
type DataOf<T extends Type> = T extends "string" ? string[] : (typeof ARRAYS)[T]["prototype"];
type Elements = ArrayLike<number | bigint | boolean | string>;
interface ArrayClass {
  new (lengthOrBuffer: number | ArrayBuffer): DataOf<Type>;
  from(elements: Elements, convert: (element: never) => unknown): DataOf<Type>;
}

/** @internal By their numbers in ONNX. */
export const TYPES = ["undefined", ...Object.keys(ARRAYS)] as Type[];

const Halves = (globalThis as unknown as { Float16Array?: ArrayClass }).Float16Array;

/** @internal As in onnxruntime-web, float16 is a Float16Array where there is one, or else bits. */
export const arrayClass = (type: Type) =>
  (type === "float16" && Halves) || (ARRAYS[type] as unknown as ArrayClass);

/** @internal As in onnxruntime-web, two of these share a byte. Other narrow types take one each. */
export const isPacked = (type: Type) => type === "int4" || type === "uint4";

/** @internal The length of the data for so many elements. */
export const lengthOf = (type: Type, size: number) =>
  isPacked(type) ? Math.ceil(size / 2) : type.startsWith("complex") ? 2 * size : size;

function typeOf(data: Elements): Type {
  if (Array.isArray(data)) {
    if (typeof data[0] === "string") return "string";
    if (typeof data[0] === "boolean") return "bool";
  }
  if (data instanceof Uint8ClampedArray) return "uint8";
  const type = TYPES.slice(1).find((each) => each !== "string" && data instanceof arrayClass(each));
  if (type) return type;
  throw new TypeError("a tensor needs a type, or else a typed array, strings or booleans");
}

function dataFor(type: Type, data: Elements): DataOf<Type> {
  if (!Object.hasOwn(ARRAYS, type)) throw new TypeError(`there is no tensor type "${type}"`);
  const wanted = arrayClass(type);
  // By name, since the array may come from another frame.
  const given = ArrayBuffer.isView(data) ? data.constructor.name : "";
  if (data instanceof wanted || given === wanted.name || given === ARRAYS[type].name) {
    return data as DataOf<Type>;
  }
  if (type === "int4" && given === "Int8Array") return data as DataOf<Type>;
  const holdsBits = /^b?float(?!32|64)/.test(type) && wanted !== Halves;
  if (
    Array.isArray(data)
      ? !holdsBits && !isPacked(type)
      : type === "uint8" && given === "Uint8ClampedArray"
  ) {
    return wanted.from(data, type.endsWith("int64") ? BigInt : Number);
  }
  throw new TypeError(`the data of a ${type} tensor must be a ${wanted.name}`);
}

export class Tensor<T extends Type = Type> {
  readonly type: T;
  readonly dims: readonly number[];
  readonly size: number;
  location: "cpu" | "none" = "cpu";
  /** Not private, so that a structured clone has it, as one of onnxruntime-web's tensors does. */
  cpuData?: DataOf<T>;

  /** A typed array of the right kind is used as it is, and a plain one is converted. */
  constructor(type: T, data: Elements, dims?: readonly number[]);
  constructor(data: Elements, dims?: readonly number[]);
  constructor(first: T | Elements, second?: Elements, third?: readonly number[]) {
    const isTyped = typeof first === "string";
    this.type = (isTyped ? first : typeOf(first)) as T;
    const data = dataFor(this.type, (isTyped ? second : first) as Elements);
    this.cpuData = data as DataOf<T>;
    this.dims = ((isTyped ? third : second) as number[] | undefined) ?? [data.length];
    if (!Array.isArray(this.dims) || !this.dims.every((n) => Number.isSafeInteger(n) && n >= 0)) {
      throw new TypeError(`a tensor's dims must be an array of sizes, not [${this.dims}]`);
    }
    this.size = this.dims.reduce((product, n) => product * n, 1);
    if (data.length !== lengthOf(this.type, this.size)) {
      throw new RangeError(`${data.length} elements do not make a ${this.type}[${this.dims}]`);
    }
  }

  /** Zeros, or empty strings. */
  static zeros<T extends Type>(type: T, dims: readonly number[]): Tensor<T> {
    const data = new (arrayClass(type))(
      lengthOf(
        type,
        dims.reduce((product, n) => product * n, 1),
      ),
    );
    return new Tensor(type, Array.isArray(data) ? data.fill("") : data, dims);
  }

  get data(): DataOf<T> {
    if (!this.cpuData) throw new Error("the tensor has been disposed of");
    return this.cpuData;
  }

  async getData(): Promise<DataOf<T>> {
    return this.data;
  }

  dispose(): void {
    this.cpuData = undefined;
    this.location = "none";
  }

  reshape(dims: readonly number[]): Tensor<T> {
    return new Tensor(this.type, this.data, dims);
  }

  /** Each channel becomes (byte + bias) / mean, by default in [0, 1], as [1, 3, height, width]. */
  static async fromImage(image: ImageSource, options: ImageOptions = {}): Promise<Tensor> {
    return new Tensor(...(await fromImage(image, options)));
  }

  /** The inverse of fromImage. */
  toImageData(options: ImageOptions = {}): ImageData {
    return toImageData(this.data as ArrayLike<number>, this.dims, options);
  }

  toDataURL(options: ImageOptions = {}): string {
    const image = this.toImageData(options);
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [image.width, image.height];
    canvas.getContext("2d")?.putImageData(image, 0, 0);
    return canvas.toDataURL();
  }
}

export type TypedTensor<T extends Type> = Tensor<T>;

type AnyType = Type;
export declare namespace Tensor {
  type Type = AnyType;
  type DataType = DataOf<Type>;
  type DataTypeMap = { [T in Type]: DataOf<T> };
}
