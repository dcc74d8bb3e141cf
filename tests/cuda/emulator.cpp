// Runs CUDA C on one CPU thread. Each of a block's threads is a fibre that runs until it must wait,
// and successive passes go in opposite orders, so a missing barrier gives a wrong answer.
#undef _FORTIFY_SOURCE
#include <csetjmp>
#include <ucontext.h>

struct Extent { unsigned x; } threadIdx, blockIdx, gridDim;

namespace {
const unsigned most = 1024, stack_bytes = 1 << 18;
struct Meeting { unsigned arrived, round; int votes[2]; };
jmp_buf scheduler, fibres[most];
bool started[most], finished[most], backwards;
Meeting block, warps[most / 32];
unsigned threads;
unsigned long long progress, slots[most];
void (*kernel)(long long*);
long long* arguments;
alignas(16) char stacks[most][stack_bytes];
unsigned barriers[most], warp_barriers[most];  // How many each thread has passed.
bool has_raced;

void yield() { if (!_setjmp(fibres[threadIdx.x])) _longjmp(scheduler, 1); }

void live() {
  for (;; yield()) {
    kernel(arguments);
    finished[threadIdx.x] = true;
    progress++;
  }
}

__attribute__((noinline)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (started[thread]) _longjmp(fibres[thread], 1);
  started[thread] = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, live, 0);
  setcontext(&context);
}

int meet(Meeting& meeting, unsigned count, int vote) {
  const unsigned round = meeting.round;
  if (meeting.arrived == 0) meeting.votes[round % 2] = 0;
  meeting.votes[round % 2] |= vote;
  progress++;
  if (++meeting.arrived == count) meeting.arrived = 0, meeting.round++;
  do yield(); while (meeting.round == round);
  return meeting.votes[round % 2];
}
}  // namespace

#include "races.cpp"

int __syncthreads_or(int vote) { return barriers[threadIdx.x]++, meet(block, threads, vote != 0); }
void __syncthreads() { __syncthreads_or(0); }
void __syncwarp() { warp_barriers[threadIdx.x]++, meet(warps[threadIdx.x / 32], 32, 0); }

// Unlike a barrier, it doesn't order accesses to memory.
unsigned long long shuffled(unsigned long long value, int gap) {
  slots[threadIdx.x] = value;
  meet(warps[threadIdx.x / 32], 32, 0);
  value = slots[threadIdx.x ^ gap];
  meet(warps[threadIdx.x / 32], 32, 0);
  return value;
}

// Returns 1 if some threads wait at a barrier that the others never reach, and 2 after a race.
extern "C" int launch(void (*entry)(long long*), long long* given, int blocks, int count) {
  kernel = entry, arguments = given, gridDim.x = blocks, threads = count;
  block = {}, has_raced = false;
  for (Meeting& warp : warps) warp = {};
  for (int b = 0; b < blocks; b++) {
    blockIdx.x = blocks - 1 - b;
    forget_accesses(b == 0);
    for (unsigned t = 0; t < threads; t++) finished[t] = barriers[t] = warp_barriers[t] = 0;
    for (bool running = true; running; backwards = !backwards) {
      const unsigned long long before = progress;
      running = false;
      for (unsigned k = 0; k < threads; k++) {
        const unsigned t = backwards ? threads - 1 - k : k;
        if (!finished[t]) resume(t), running |= !finished[t];
      }
      if (running && progress == before) {
        for (bool& is_started : started) is_started = false;  // The fibres are abandoned.
        return 1;
      }
    }
  }
  return 2 * has_raced;
}
