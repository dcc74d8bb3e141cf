// What Indicial's kernels call. It needs no header. Compile with --fmad=false and without
// --ftz=true: the kernels fuse multiply-adds themselves, and keep subnormals.
#pragma nv_diag_suppress 177  // Not every kernel uses all that is declared for it.
#pragma nv_diag_suppress 186  // Templates ask whether an unsigned number is negative.

namespace ix {

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef u16 f16;  // Half types are only stored, as their bits.
typedef u16 bf16;

#define IX_FUNCTION static __device__ __forceinline__
#define IX_GENERIC template <class T> IX_FUNCTION

template <int bytes> struct Word { typedef u32 type; };
template <> struct Word<8> { typedef u64 type; };

IX_FUNCTION u32 bits(f32 x) { return __float_as_uint(x); }
IX_FUNCTION u64 bits(f64 x) { return __double_as_longlong(x); }
IX_FUNCTION f32 real(u32 x) { return __uint_as_float(x); }
IX_FUNCTION f64 real(u64 x) { return __longlong_as_double(x); }

// Indices. `size` is positive.

IX_GENERIC T floored(T a, T size) { return a / size - (a % size < 0); }
IX_GENERIC T modulo(T a, T size) { return a % size + (a % size < 0 ? size : 0); }
IX_GENERIC T wrapped(T a, T size) { return a < -size || a >= size ? 0 : a < 0 ? a + size : a; }

// Integers, as in NumPy. Nothing traps or overflows.

IX_GENERIC typename Word<sizeof(T)>::type ring(T a) { return a; }
IX_GENERIC bool is_minus_one(T a) { return T(-1) < T(0) && a == T(-1); }
IX_GENERIC bool rounded_up(T rest, T b) { return rest != 0 && (rest < T(0)) != (b < T(0)); }
IX_GENERIC T int_fmod(T a, T b) { return b == 0 || is_minus_one(b) ? 0 : a % b; }
IX_GENERIC T int_remainder(T a, T b) {
  T rest = int_fmod(a, b);
  return rounded_up(rest, b) ? rest + b : rest;
}
IX_GENERIC T int_floor_divide(T a, T b) {
  return b == 0 ? T(0) : is_minus_one(b) ? T(0 - ring(a)) : T(a / b - rounded_up<T>(a % b, b));
}
IX_GENERIC T int_power(T base, T exponent) {
  if (exponent < T(0)) return base != 1 && !is_minus_one(base) ? 0 : exponent & 1 ? base : 1;
  auto product = ring(T(1)), square = ring(base);
  for (; exponent; exponent >>= 1, square *= square) product *= exponent & 1 ? square : 1;
  return product;
}
IX_GENERIC T left_shift(T a, T count) { return u64(count) < 8 * sizeof(T) ? ring(a) << count : 0; }
IX_GENERIC T right_shift(T a, T count) {
  return u64(count) < 8 * sizeof(T) ? T(a >> count) : T(a < T(0) ? -1 : 0);
}

// Floats.

IX_GENERIC T magnitude(T a) { return real(bits(a) << 1 >> 1); }
IX_GENERIC bool sign_bit(T a) { return bits(a) >> (8 * sizeof(T) - 1); }
IX_GENERIC T with_sign(T a, T b) { return sign_bit(b) ? -magnitude(a) : magnitude(a); }
IX_GENERIC bool is_nan(T a) { return a != a; }
IX_GENERIC bool is_infinite(T a) { return magnitude(a) == T(real(0x7f800000u)); }
IX_GENERIC T float_remainder(T a, T b) {
  T rest = fmod(a, b);
  return with_sign(rounded_up(rest, b) ? rest + b : rest, b);
}
// Through the exact remainder, because floor(a / b) is one too high for 1 // 0.1.
IX_GENERIC T float_floor_divide(T a, T b) {
  T rest = fmod(a, b), nearly = (a - rest) / b - T(rounded_up(rest, b)), whole = floor(nearly);
  return b == 0 ? a / b : with_sign(nearly - whole > T(0.5) ? whole + 1 : whole, a / b);
}

// Casts. From float to integer they overflow as on the CPU: to the least i32 or i64.

IX_GENERIC i32 to_i32(T x) { return i32(magnitude(x) < T(0x1p31) ? x : T(-0x1p31)); }
IX_GENERIC i64 to_i64(T x) { return i64(magnitude(x) < T(0x1p63) ? x : T(-0x1p63)); }
IX_GENERIC u64 to_u64(T x) {
  return x >= T(0x1p63) ? to_i64(x - T(0x1p63)) ^ 1ull << 63 : to_i64(x);
}

IX_FUNCTION f32 from_bf16(u32 x) { return real(x << 16); }
IX_FUNCTION f32 from_f16(u32 x) {
  f32 size = real((x & 0x7fff) << 13) * 0x1p112f;
  return real(bits(size) | ((x & 0x7c00) == 0x7c00 ? 0x7f800000 : 0) | (x & 0x8000) << 16);
}

// Rounds once, to nearest and ties to even, to a format with this fraction and exponent bias.
template <int fraction, int bias, class T> IX_FUNCTION u16 to_half(T x) {
  typedef typename Word<sizeof(T)>::type W;
  const int wide = sizeof(T) == 4 ? 23 : 52, dropped = wide - fraction;
  const W rebias = W((sizeof(T) == 4 ? 127 : 1023) - bias) << wide, one = 1;
  const W infinity = (2 * bias + 1) << fraction, size = bits(magnitude(x));
  W rounded = (size + (size >> dropped & 1) + (one << (dropped - 1)) - 1 - rebias) >> dropped;
  if (rounded > infinity) rounded = infinity;
  if (rebias && size < rebias + (one << wide)) {  // Adding the anchor rounds to a subnormal.
    const W anchor = rebias + (W(dropped + 1) << wide);
    rounded = bits(real(size) + real(anchor)) - anchor;
  }
  return (x != x ? infinity | 1 << (fraction - 1) : rounded) | u32(sign_bit(x)) << 15;
}

// One sticky bit stands for the low bits of a long integer, so that it is rounded only once.
IX_GENERIC f64 sticky(T x) {
  const u64 low = 0x7ff, cut = (((u64(x) & low) + low) | u64(x)) & ~low;
  return magnitude(f64(x)) < 0x1p53 ? f64(x) : f64(T(cut));
}

// Combining, across a team and across the grid.

struct Add {
  template <class T> __device__ T operator()(T a, T b) const { return ring(a) + ring(b); }
  __device__ f32 operator()(f32 a, f32 b) const { return a + b; }
  __device__ f64 operator()(f64 a, f64 b) const { return a + b; }
};
struct Multiply {
  template <class T> __device__ T operator()(T a, T b) const { return ring(a) * ring(b); }
  __device__ f32 operator()(f32 a, f32 b) const { return a * b; }
  __device__ f64 operator()(f64 a, f64 b) const { return a * b; }
};
struct Maximum {
  template <class T> __device__ T operator()(T a, T b) const { return a != a || a > b ? a : b; }
};
struct Minimum {
  template <class T> __device__ T operator()(T a, T b) const { return a != a || a < b ? a : b; }
};

// The leader gets the total of a team of `size` threads, `stride` apart. The whole block calls it.
template <int size, int stride, class T, class Combine>
IX_FUNCTION T across(T value, Combine combine, u64* exchange) {
  const int span = size * stride, apart = stride > 32 ? stride : 32;
  for (int gap = stride; gap < span && gap < 32; gap *= 2)
    value = combine(value, T(__shfl_xor_sync(0xffffffff, +value, gap)));
  if (span > 32) {
    T* values = (T*)exchange + threadIdx.x;
    *values = value;
    __syncthreads();
    if (threadIdx.x < stride)
      for (int other = apart; other < span; other += apart) value = combine(value, values[other]);
    __syncthreads();
  }
  return value;
}

template <class T, class Combine> IX_FUNCTION void atomic(T* place, T value, Combine combine) {
  typedef typename Word<sizeof(T)>::type W;
  W* word = (W*)(u64(place) / sizeof(W) * sizeof(W));
  for (W old = *(volatile W*)word, seen;; old = seen) {
    W updated = old;
    T element;
    char* part = (char*)&updated + u64(place) % sizeof(W);
    memcpy(&element, part, sizeof(T));
    element = combine(element, value);
    memcpy(part, &element, sizeof(T));
    if (updated == old || (seen = atomicCAS(word, old, updated)) == old) return;
  }
}
IX_FUNCTION void atomic(i32* place, i32 value, Add) { atomicAdd((u32*)place, u32(value)); }
IX_FUNCTION void atomic(i64* place, i64 value, Add) { atomicAdd((u64*)place, u64(value)); }
IX_FUNCTION void atomic(i64* place, i64 value, Maximum) { atomicMax(place, value); }
IX_FUNCTION void atomic(f64* place, f64 value, Add) { atomicAdd(place, value); }
IX_FUNCTION void atomic(f32* place, f32 value, Add add) {  // The hardware's flushes subnormals.
  if (!(magnitude(value) < 0x1p-100f)) atomicAdd(place, value);
  else if (value != 0) atomic<f32, Add>(place, value, add);
}

// A call's state, at the start of its scratch. It is all zeros at first.

struct Tape { i64 start, room; };  // In bytes, from the state's address.
struct State {
  u64 failure;  // The number of the check that failed first, or `full_heap`.
  i64 value;
  i64 heap_used;
  __device__ Tape& tape(int number) { return ((Tape*)(this + 1))[number]; }
  __device__ char* rows(int number) { return (char*)this + tape(number).start; }
};
const u64 full_heap = 1ull << 62;

IX_FUNCTION void fail(State* state, u64 failure, i64 value) {
  if (atomicCAS(&state->failure, u64(0), failure) == 0) state->value = value;
}
IX_FUNCTION bool has_failed(State* state) { return *(volatile u64*)&state->failure; }

// Grows a tape with zeros until it has row `last`, and then copies the rows of tape `source`
// unless that is -1. It is called by one thread, or by a whole block of `size`.
template <int size, class T>
static __device__ void reserve(State* state, int number, i64* rows, i64 width, i64 last,
                               int source, i64 heap_start, i64 heap_bytes) {
  const int lane = size == 1 ? 0 : threadIdx.x;
  const i64 had = *rows, most = (1ll << 59) / (width * sizeof(T) + 1);
  Tape tape = state->tape(number);
  const T* old = (T*)state->rows(number);
  i64 used = state->heap_used;
  if (last < had && source < 0) return;
  if (size > 1) __syncthreads();
  const i64 count = last < had ? had : last >= most ? most : last + (source < 0 ? last / 2 + 4 : 1);
  const i64 bytes = count * width * sizeof(T);
  if (bytes > tape.room) {
    tape.room = ((bytes > 2 * tape.room ? bytes : 2 * tape.room) + 63) / 64 * 64;
    tape.start = heap_start + used;
    used += tape.room;
    if (used > heap_bytes) {
      if (lane == 0) fail(state, full_heap, used);
      return;
    }
  }
  T* cells = (T*)((char*)state + tape.start);
  const T* given = source < 0 ? old : (T*)state->rows(source);
  const i64 copied = (source < 0 ? had : last + 1) * width;
  for (i64 k = (given == cells ? copied : 0) + lane; k < count * width; k += size)
    cells[k] = k < copied ? given[k] : T(0);
  if (lane == 0) state->tape(number) = tape, state->heap_used = used, *rows = count;
}

}  // namespace ix
using namespace ix;
