// In the package, the built module stands here. This lets the example be checked without a build.
export * from "./src/index.js";
