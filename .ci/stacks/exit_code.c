// Runs its arguments, and writes their exit code to the file that EXIT_CODE_FILE names. A Windows program, for Wine.
#include <windows.h>
#include <shlwapi.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  STARTUPINFOW startup = {sizeof startup};
  PROCESS_INFORMATION child;
  DWORD code;
  if (!CreateProcessW(NULL, PathGetArgsW(GetCommandLineW()), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
    fprintf(stderr, "The program did not start: Windows error %lu.\n", GetLastError());
    return 1;
  }
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &code);
  FILE *file = fopen(getenv("EXIT_CODE_FILE"), "wb");
  // A shell keeps only the low byte, which a crash's code may have clear.
  fprintf(file, "%lu", min(code, 255));
  return fclose(file);
}
