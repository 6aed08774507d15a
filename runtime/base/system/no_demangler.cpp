// A static C++ runtime would bring 130 KB, only to spell the type of an exception that is uncaught.

#include <cstddef>

extern "C" char* __cxa_demangle(const char* /*name*/, char* /*buffer*/, std::size_t* /*size*/,
                                int* status) {
  if (status != nullptr) *status = -1;
  return nullptr;
}
