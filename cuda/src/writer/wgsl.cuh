// WGSL's types, and those of its operations that C++ lacks or means otherwise.
namespace wgsl {

// A vec3 is 12 bytes that a later member may follow at once, so whatever holds one aligns it.
template <class T, int N> struct alignas(N == 3 ? sizeof(T) : N * sizeof(T)) vec { T c[N]; };
template <class T> struct cell { T v; };
template <class T> struct alignas(4 * sizeof(T)) cell<vec<T, 3>> { vec<T, 3> v; };
template <class T, u32 N> struct array { cell<T> c[N]; };
// Only the first element of an array whose length the binding decides.
template <class T> struct open_array { cell<T> first; };

template <class T> INLINE T& item(open_array<T>& all, u32 i) { return (&all.first)[i].v; }
template <class T> INLINE const T& item(const open_array<T>& all, u32 i) { return (&all.first)[i].v; }

// Indexing by a variable would move the vector from registers to memory.
template <class T, int N> INLINE T component(vec<T, N> all, u32 i) {
    T chosen = all.c[0];
#pragma unroll
    for (int k = 1; k < N; k++) chosen = i == k ? all.c[k] : chosen;
    return chosen;
}
template <class T, int N> INLINE void set_component(vec<T, N>& all, u32 i, T value) {
#pragma unroll
    for (int k = 0; k < N; k++) all.c[k] = i == k ? value : all.c[k];
}

template <class To, class From> INLINE To bitcast(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> INLINE T min(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T max(T a, T b) { return a < b ? b : a; }
INLINE f32 min(f32 a, f32 b) { return fminf(a, b); }
INLINE f32 max(f32 a, f32 b) { return fmaxf(a, b); }
template <class T> INLINE T clamp(T x, T low, T high) { return min(max(x, low), high); }
INLINE f32 saturate(f32 x) { return clamp(x, 0.f, 1.f); }

// The bounds are the last that both types hold.
INLINE i32 to_i32(f32 x) { return i32(clamp(x, -2147483648.f, 2147483520.f)); }
INLINE u32 to_u32(f32 x) { return u32(clamp(x, 0.f, 4294967040.f)); }

INLINE u32 divisor(u32, u32 b) { return b == 0 ? 1 : b; }
INLINE i32 divisor(i32 a, i32 b) { return b == 0 || (u32(a) == 0x80000000u && b == -1) ? 1 : b; }
template <class T> INLINE T divide(T a, T b) { return a / divisor(a, b); }
template <class T> INLINE T modulo(T a, T b) { return a % divisor(a, b); }
INLINE f32 divide(f32 a, f32 b) { return a / b; }
INLINE f32 modulo(f32 a, f32 b) { return a - b * truncf(a / b); }

INLINE u32 abs(u32 x) { return x; }
INLINE i32 abs(i32 x) { return x < 0 ? i32(-u32(x)) : x; }
INLINE f32 abs(f32 x) { return fabsf(x); }
template <class T> INLINE T sign(T x) { return T((x > 0) - (x < 0)); }
INLINE f32 fract(f32 x) { return x - floorf(x); }
INLINE f32 mix(f32 a, f32 b, f32 t) { return a * (1.f - t) + b * t; }
INLINE f32 step(f32 edge, f32 x) { return edge <= x ? 1.f : 0.f; }
INLINE f32 smoothstep(f32 low, f32 high, f32 x) {
    f32 t = saturate((x - low) / (high - low));
    return t * t * (3.f - 2.f * t);
}
INLINE f32 radians(f32 x) { return x * 0.017453292519943295f; }
INLINE f32 degrees(f32 x) { return x * 57.29577951308232f; }
INLINE f32 quantize(f32 x) { return widen(narrow(x)); }

INLINE u32 trailing_zeros(u32 x) { return __clz(__brev(x)); }
INLINE i32 first_trailing_bit(u32 x) { return __ffs(x) - 1; }
INLINE i32 first_leading_bit(u32 x) { return 31 - __clz(x); }
INLINE i32 first_leading_bit(i32 x) { return 31 - __clz(x < 0 ? ~x : x); }
template <class T> INLINE T extract_bits(T x, u32 offset, u32 count) {
    offset = min(offset, 32u);
    count = min(count, 32 - offset);
    return count == 0 ? 0 : T(u32(x) << (32 - offset - count)) >> (32 - count);
}
INLINE u32 insert_bits(u32 x, u32 bits, u32 offset, u32 count) {
    offset = min(offset, 32u);
    count = min(count, 32 - offset);
    if (count == 0) return x;
    u32 mask = ~0u >> (32 - count) << offset;
    return (x & ~mask) | (bits << offset & mask);
}

INLINE u32 pack_halves(vec<f32, 2> x) { return narrow(x.c[0]).bits | u32(narrow(x.c[1]).bits) << 16; }
INLINE vec<f32, 2> unpack_halves(u32 x) { return {{widen(f16{u16(x)}), widen(f16{u16(x >> 16)})}}; }

template <class T> INLINE T atomic_load(const T& place) { return *(const volatile T*)&place; }
template <class T> INLINE void atomic_store(T& place, T value) { *(volatile T*)&place = value; }

template <class T> INLINE void zero_together(T& all, u32 thread, u32 threads) {
    for (u32 i = thread; i < sizeof all; i += threads) ((char*)&all)[i] = 0;
}

}
