// onnxruntime-web's interface, over onnxrun's C API.

import { env } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export type { Env } from "./env.js";
export { countOperators } from "./model-file.js";
export { type RuntimeInfo, runtimeInfo } from "./runtime.js";
export type { Source } from "./sources.js";
export type { TypedTensor } from "./tensor.js";
export type { OnnxValue } from "./values.js";
export { env, InferenceSession, Tensor };
export default { env, InferenceSession, Tensor };
