// The script that Emscripten writes for the builds without threads.
declare module "glue" {
  const start: import("./runtime.js").Glue;
  export default start;
}
