// An NVRTC that compiles for the host. Its image is a length and a shared library, which stops at undefined behaviour.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

struct Program { std::string source, log, image; };

static std::string contents(const std::string& path) {
    return (std::stringstream() << std::ifstream(path).rdbuf()).str();
}

extern "C" {
int nvrtcVersion(int* major, int* minor) { return *major = 0, *minor = VERSION, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* all) { return all[0] = 75, all[1] = 80, 0; }
int nvrtcCreateProgram(Program** program, const char* source) { return *program = new Program{source}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }

int nvrtcCompileProgram(Program* program) {
    // The kernel's name starts the line after `__global__`.
    const std::string& source = program->source;
    size_t start = source.find('\n', source.find("__global__")) + 1;
    std::string name = source.substr(start, source.find('(', start) - start);
    std::string folder = std::filesystem::temp_directory_path() / "kernel-XXXXXX";
    if (!mkdtemp(folder.data())) return 1;
    std::ofstream(folder + "/kernel.cpp") << source << "namespace wgsl {}\nusing namespace wgsl;\n"
        << "extern \"C\" Bound* bind_" << name << "(void** arguments) { return bind(" << name << ", arguments); }\n";
    std::string command = "cd '" + folder + "' && g++ -std=c++17 -Og -w -shared -fPIC -fno-strict-aliasing "
        "-fsanitize=undefined,float-cast-overflow -fno-sanitize=vptr,object-size -fno-sanitize-recover=all "
        "-include '" FOLDER "/platform.h' kernel.cpp -o kernel.so '" FOLDER "/libcuda.so.1' 2>log";
    bool has_failed = system(command.c_str());
    std::string library = contents(folder + "/kernel.so");
    size_t size = library.size();
    program->image = std::string((char*)&size, sizeof size) + library;
    program->log = contents(folder + "/log");
    std::filesystem::remove_all(folder);
    return has_failed ? 6 : 0;
}

#define FETCH(NAME, text) \
    int nvrtcGet##NAME##Size(Program* program, size_t* size) { return *size = program->text.size(), 0; } \
    int nvrtcGet##NAME(Program* program, char* to) { return program->text.copy(to, -1), 0; }
FETCH(ProgramLog, log)
FETCH(CUBIN, image)
FETCH(PTX, image)
}
