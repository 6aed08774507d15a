#include "libraries.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <filesystem>

#include "onnxrun/error.hpp"

namespace onnxrun {
namespace {

/// The folder of the program or shared library that this code is linked into.
std::filesystem::path own_folder() {
  Dl_info info;
  link_map* binary = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&binary),
          RTLD_DL_LINKMAP);
  const bool is_library = binary != nullptr && binary->l_name[0] != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_library ? binary->l_name : "/proc/self/exe", ignored)
      .parent_path();
}

std::filesystem::path find_module() {
  const std::filesystem::path folder = own_folder();
  // The last leads from onnxruntime/capi, in the stand-in wheel, to the Python package.
  for (const char* relative : {".", "../lib", ONNXRUN_BIN_TO_LIB, "../../onnxrun"}) {
    std::filesystem::path path = folder / relative / ONNXRUN_EXTRAS_MODULE;
    std::error_code ignored;
    if (path.is_absolute() && std::filesystem::exists(path, ignored)) return path;
  }
  return ONNXRUN_EXTRAS_MODULE;
}

const Libraries* open_module() {
  void* module = dlopen(find_module().c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* table = module == nullptr ? nullptr : dlsym(module, "onnxrun_libraries_3");
  if (table == nullptr) throw Error(std::string("cannot load the extra operators: ") + dlerror());
  return static_cast<const Libraries*>(table);
}

}  // namespace

const Libraries& libraries() {
  // Opening it twice does no harm, while a lock could be left held in a forked child.
  static constinit std::atomic<const Libraries*> opened = nullptr;
  if (opened == nullptr) opened = open_module();
  return *opened;
}

}  // namespace onnxrun
