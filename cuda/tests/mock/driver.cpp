// A driver whose two GPUs are the host. Work runs as it is queued, or when its graph is launched.
// It refuses what the real one does of a wrong context and during a capture, and a page guards each allocation's end.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#define IN_DRIVER
#include "platform.h"

enum { OUT_OF_MEMORY = 2, BAD_IMAGE = 200, NO_CONTEXT = 201, BAD_HANDLE = 400, NOT_IN_CAPTURE = 900 };
typedef std::function<void()> Work;
typedef std::vector<Work> Graph;
typedef std::chrono::steady_clock::time_point Event;
struct Stream { long context; Graph* graph; };
struct Module { long context; void* symbol; };

// A context is its GPU's ordinal and 1.
static thread_local std::vector<long> contexts;
static thread_local int capture_mode;
static std::atomic<int> captures, launches[2];
static std::mutex lock;
static std::map<char*, size_t> allocations;

static long context() { return contexts.empty() ? 0 : contexts.back(); }
static bool is_capturing(Stream* stream) { return (size_t)stream > 2 && stream->graph; }
static int unsafe_call() { return !context() ? NO_CONTEXT : captures && capture_mode != 2 ? NOT_IN_CAPTURE : 0; }

// A host function runs only when somebody waits, so that a test can tell whether anybody did.
static std::atomic<void (*)(void*)> host_function;
static int waited() {
    if (auto function = host_function.exchange(0)) function(0);
    return unsafe_call();
}

static int queue(Stream* stream, Work work) {
    if (!context()) return NO_CONTEXT;
    if ((size_t)stream > 2 && stream->context != context()) return BAD_HANDLE;
    std::lock_guard guard(lock);
    is_capturing(stream) ? stream->graph->push_back(work) : work();
    return 0;
}

// Each invocation of a workgroup has a stack of its own, and runs until it must wait for others.
enum State { AT_WARP = 1, AT_BLOCK, DONE };
static struct Fibre { jmp_buf place; bool exists; int state; } fibres[1024], *running;
static jmp_buf scheduler;
static Bound* kernel;

static void pause_at(State state) {
    running->state = state;
    if (!_setjmp(running->place)) _longjmp(scheduler, 1);
}

static void resume(unsigned thread) {
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    running = &fibres[thread];
    if (_setjmp(scheduler)) return;
    if (running->exists) _longjmp(running->place, 1);
    running->exists = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(256 << 10), 0, 256 << 10};
    makecontext(&start, [] { for (;;) kernel->run(), pause_at(DONE); }, 0);
    setcontext(&start);
}

static void run_block() {
    unsigned threads = blockDim.x * blockDim.y * blockDim.z, done;
    do {
        done = 0;
        for (unsigned first = 0; first < threads; first += 32) {
            do {
                for (unsigned thread = first; thread < std::min(first + 32, threads); thread++) resume(thread);
            } while (running->state == AT_WARP);
        }
        for (unsigned thread = 0; thread < threads; thread++) done += fibres[thread].state == DONE;
        if (done % threads) fputs("only some invocations reached a barrier\n", stderr), abort();
    } while (!done);
}

extern "C" {
Index threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads() { pause_at(AT_BLOCK); }
void sync_warp() { pause_at(AT_WARP); }

// For tests to read.
int mock_launches(int ordinal) { return launches[ordinal]; }

int cuInit() { return 0; }
int cuGetErrorString(int, const char** text) { return *text = "the mock driver refuses", 0; }
int cuDriverGetVersion(int* version) { return *version = 12000, 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "mock GPU %d", device), 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
    // sm_90, which is newer than the mock NVRTC, and sm_75, which has no cooperative matrices.
    return *value = std::map<int, int>{{16, 1}, {75, device ? 7 : 9}, {76, device ? 5 : 0}}[which], 0;
}

int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = device + 1, 0; }
int cuCtxGetCurrent(long* current) { return *current = context(), 0; }
int cuCtxPushCurrent_v2(long context) { return contexts.push_back(context), 0; }
int cuCtxPopCurrent_v2(long* popped) { return *popped = context(), contexts.pop_back(), 0; }
int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), 0; }

int cuMemAlloc_v2(char** address, size_t bytes) {
    if (int refusal = unsafe_call()) return refusal;
    size_t page = getpagesize(), room = (bytes + page - 1) / page * page;
    char* start = (char*)mmap(0, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    mprotect(start + room, page, PROT_NONE);
    *address = (char*)memset(start + (room - bytes) / 16 * 16, 0xab, bytes);
    std::lock_guard guard(lock);
    return allocations[*address] = room + page, 0;
}
int cuMemFree_v2(char* address) {
    if (int refusal = unsafe_call()) return refusal;
    std::lock_guard guard(lock);
    return munmap(address - (size_t)address % getpagesize(), allocations.extract(address).mapped());
}
int cuMemHostAlloc(char** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemFreeHost(char* address) { return cuMemFree_v2(address); }
int cuMemcpyAsync(char* to, char* from, size_t bytes, Stream* on) { return queue(on, [=] { memcpy(to, from, bytes); }); }
int cuMemcpyHtoDAsync_v2(char* to, char* from, size_t bytes, Stream* on) { return cuMemcpyAsync(to, from, bytes, on); }
int cuMemsetD8Async(char* to, char byte, size_t bytes, Stream* on) { return queue(on, [=] { memset(to, byte, bytes); }); }

int cuModuleLoadData(Module** module, const size_t* image) {
    if (int refusal = unsafe_call()) return refusal;
    // The loader knows a library by its path, so each has another.
    static std::atomic<int> count;
    std::string path = "/tmp/kernel-" + std::to_string(count++) + "-XXXXXX";
    int file = mkstemp(path.data());
    void* library = write(file, image + 1, *image) > 0 ? dlopen(path.c_str(), RTLD_NOW) : 0;
    close(file), unlink(path.c_str());
    return *module = new Module{context(), library}, library ? 0 : BAD_IMAGE;
}
int cuModuleGetFunction(Module** function, Module* module, const char* name) {
    *function = new Module{module->context, dlsym(module->symbol, ("bind_" + std::string(name)).c_str())};
    return (*function)->symbol ? 0 : BAD_HANDLE;
}
int cuLaunchKernel(Module* function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height, unsigned depth,
                   unsigned, Stream* stream, void** arguments) {
    if (function->context != context()) return BAD_HANDLE;
    launches[context() - 1]++;
    std::shared_ptr<Bound> bound(((Bound * (*)(void**)) function->symbol)(arguments));
    return queue(stream, [=] {
        kernel = bound.get(), gridDim = {x, y, z}, blockDim = {width, height, depth};
        for (blockIdx.z = 0; blockIdx.z < z; blockIdx.z++)
            for (blockIdx.y = 0; blockIdx.y < y; blockIdx.y++)
                for (blockIdx.x = 0; blockIdx.x < x; blockIdx.x++) run_block();
    });
}

int cuLaunchHostFunc(Stream*, void (*function)(void*)) { return host_function = function, 0; }
int cuStreamCreate(Stream** stream) { return *stream = new Stream{context()}, context() ? 0 : NO_CONTEXT; }
int cuStreamIsCapturing(Stream* stream, int* status) { return *status = is_capturing(stream), 0; }
int cuStreamSynchronize(Stream* stream) { return is_capturing(stream) ? NOT_IN_CAPTURE : waited(); }
int cuStreamWaitEvent(Stream* stream) { return is_capturing(stream) ? NOT_IN_CAPTURE : 0; }
int cuStreamBeginCapture_v2(Stream* stream) { return captures++, stream->graph = new Graph, 0; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { return captures--, *graph = stream->graph, stream->graph = 0, 0; }
int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph) { return *runnable = graph, 0; }
int cuGraphLaunch(Graph* graph, Stream* stream) { return queue(stream, [=] { for (auto& work : *graph) work(); }); }

int cuEventCreate(Event** event) { return *event = new Event, context() ? 0 : NO_CONTEXT; }
int cuEventDestroy_v2(Event* event) { return delete event, 0; }
int cuEventRecord(Event* event, Stream* on) { return queue(on, [=] { *event = std::chrono::steady_clock::now(); }); }
int cuEventQuery() { return waited(); }
int cuEventSynchronize() { return waited(); }
int cuEventElapsedTime(float* time, Event* start, Event* end) {
    return *time = std::chrono::duration<float, std::milli>(*end - *start).count(), 0;
}
}
