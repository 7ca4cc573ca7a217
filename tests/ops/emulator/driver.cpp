// A stand-in for libcuda.so.1. A "module" is the path of a kernel source built for the host with device.h.
//
// A block's threads are fibers that take turns, each running until it has to wait. Blocks alternate between
// the two orders of turns, which shows up a missing barrier, and a barrier that cannot be passed fails the launch.
#include <dlfcn.h>
#include <ucontext.h>

#include <string>

namespace {

enum Status { kSuccess = 0, kInvalidValue = 1, kInvalidContext = 201, kNotFound = 500, kLaunchFailed = 719 };
constexpr unsigned kMaxThreads = 256;

struct Fiber {
  void* jump[5];
  bool finished;
  unsigned exchanges;
  alignas(64) char stack[1 << 17];
};

struct Barrier {
  unsigned waiting, passed;
};

Fiber fibers[kMaxThreads], scheduler;
Barrier block, warps[kMaxThreads / 32];
unsigned lanes[kMaxThreads / 32][2][32];  // Twice, as a lane may offer its next value while others read the last.
void (*entry)(void**);
void** arguments;
bool progressed;
thread_local int contexts;

// These builtins switch stacks without the system call of swapcontext, and without the sanitizer's notice.
[[gnu::noipa]] void jump(Fiber& to) { __builtin_longjmp(to.jump, 1); }
[[gnu::noipa]] void switch_to(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.jump)) jump(to);
}

}  // namespace

extern "C" {

struct Coordinate {
  unsigned x;
};
Coordinate threadIdx, blockIdx, blockDim;

static void yield() { switch_to(fibers[threadIdx.x], scheduler); }

static void wait(Barrier& barrier, unsigned count) {
  const unsigned turn = barrier.passed;
  progressed = true;
  if (++barrier.waiting == count) barrier = {0, turn + 1};
  while (barrier.passed == turn) yield();
}

void __syncthreads() { wait(block, blockDim.x); }

const unsigned* exchange(unsigned mask, unsigned value) {
  unsigned* const offered = lanes[threadIdx.x / 32][fibers[threadIdx.x].exchanges++ % 2];
  offered[threadIdx.x % 32] = value;
  wait(warps[threadIdx.x / 32], __builtin_popcount(mask));
  return offered;
}

static void serve() {
  for (;;) {
    yield();
    entry(arguments);
    fibers[threadIdx.x].finished = progressed = true;
  }
}

[[gnu::noipa]] static void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler.jump)) setcontext(&context);
}

static bool run_block() {
  for (unsigned t = 0; t < blockDim.x; ++t) fibers[t].finished = false, fibers[t].exchanges = 0;
  for (bool busy = true; busy;) {
    busy = progressed = false;
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - turn : turn;
      if (!fibers[threadIdx.x].finished) switch_to(scheduler, fibers[threadIdx.x]);
      busy |= !fibers[threadIdx.x].finished;
    }
    if (busy && !progressed) return false;
  }
  return true;
}

int cuInit(unsigned) {
  for (threadIdx.x = 0; threadIdx.x < kMaxThreads; ++threadIdx.x) start(fibers[threadIdx.x]);
  return kSuccess;
}

int cuDriverGetVersion(int* version) { return *version = 13000, kSuccess; }
int cuDeviceGet(int* device, int index) { return *device = index, kSuccess; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &scheduler, kSuccess; }
int cuCtxPushCurrent(void* context) { return context == &scheduler ? ++contexts, kSuccess : kInvalidContext; }
int cuCtxPopCurrent(void**) { return contexts ? --contexts, kSuccess : kInvalidContext; }

int cuModuleLoadData(void** module, const char* path) {
  if (!contexts) return kInvalidContext;
  return (*module = dlopen(path, RTLD_NOW)) ? kSuccess : kNotFound;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return (*function = dlsym(module, ("entry_" + std::string(name)).c_str())) ? kSuccess : kNotFound;
}

int cuLaunchKernel(void (*function)(void**), unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void*, void** given, void** extra) {
  if (!contexts) return kInvalidContext;
  const bool is_one_dimensional = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
  if (!is_one_dimensional || !blocks || !threads || threads > kMaxThreads || shared_bytes || extra)
    return kInvalidValue;
  entry = function, arguments = given, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    if (!run_block()) return kLaunchFailed;
  return kSuccess;
}

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int*) {
  return *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name), kSuccess;
}
}
