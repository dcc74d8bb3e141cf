// Finds data races, which fibres alone would hide. Kernels are built with -fsanitize=thread, and
// these stand in for its runtime. Two accesses race if they come from different threads of a
// launch, one of them writes, and no barrier lies between. Atomic and volatile ones are exempt.
#include <unordered_map>

namespace {
struct Access { int block = -1; unsigned thread, barriers, warp_barriers; };
struct History { Access write, first_read, last_read; };
std::unordered_map<char*, History> in_global, in_shared;
char *shared_start, *shared_stop;

bool races(const Access& old, const Access& now) {
  if (old.block != now.block) return old.block >= 0;
  const bool same_warp = old.thread / 32 == now.thread / 32;
  const bool met_in_warp = same_warp && old.warp_barriers != now.warp_barriers;
  return old.thread != now.thread && old.barriers == now.barriers && !met_in_warp;
}

void note(char* address, bool writes) {
  if (address >= stacks[0] && address < stacks[0] + sizeof(stacks)) return;
  const unsigned t = threadIdx.x;
  const Access now{int(blockIdx.x), t, barriers[t], warp_barriers[t]};
  const bool is_shared = address >= shared_start && address < shared_stop;
  History& seen = (is_shared ? in_shared : in_global)[address];
  has_raced |= races(seen.write, now);
  if (writes) {
    has_raced |= races(seen.first_read, now) || races(seen.last_read, now);
    seen.write = now;
  } else {
    (races(seen.first_read, now) ? seen.last_read : seen.first_read) = now;
  }
}

void forget_accesses(bool of_other_blocks_too) {
  in_shared.clear();
  if (of_other_blocks_too) in_global = {};
}
}  // namespace

#define HOOKS(bytes)                                              \
  void __tsan_read##bytes(char* address) { note(address, false); } \
  void __tsan_write##bytes(char* address) { note(address, true); } \
  void __tsan_volatile_read##bytes(char*) {}

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(char* address, long) { note(address, false); }
void __tsan_write_range(char* address, long) { note(address, true); }
void __tsan_init() {}
void set_shared_memory(char* start, char* stop) { shared_start = start, shared_stop = stop; }
}
