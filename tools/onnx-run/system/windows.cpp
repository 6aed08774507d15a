// windows.manifest makes arguments, paths and the environment UTF-8.

#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "system.hpp"

namespace onnxrun::cli {
namespace {

// The console outlives this process, so it gets its code page back.
UINT earlier_code_page = 0;
void restore_console() { SetConsoleOutputCP(earlier_code_page); }

BOOL WINAPI restore_before_ending(DWORD /*event*/) {
  restore_console();
  return FALSE;  // The next handler, the system's, ends the process.
}

}  // namespace

void prepare_process() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // A pipe would otherwise hold notes back.
  earlier_code_page = GetConsoleOutputCP();
  if (earlier_code_page == 0 || SetConsoleOutputCP(CP_UTF8) == 0) return;
  std::atexit(restore_console);
  SetConsoleCtrlHandler(restore_before_ending, TRUE);
}

bool errors_go_to_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0 &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

}  // namespace onnxrun::cli
