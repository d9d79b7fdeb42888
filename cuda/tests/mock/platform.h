// What `platform.cuh` and CUDA give a kernel, for the host's compiler.
#define HAS_PLATFORM
#define INLINE static inline
#define BY_VALUE const
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

struct Index { unsigned x, y, z; };
// A kernel with its arguments.
struct Bound {
    virtual void run() = 0;
    virtual ~Bound() {}
};

extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
void sync_warp();
}

#ifndef IN_DRIVER
extern "C" {
void* memcpy(void*, const void*, unsigned long);
float fminf(float, float), fmaxf(float, float), powf(float, float), atan2f(float, float), ldexpf(float, int);
float fmaf(float, float, float), fabsf(float), truncf(float), floorf(float), ceilf(float), rintf(float), sqrtf(float);
float cosf(float), coshf(float), sinf(float), sinhf(float), tanf(float), tanhf(float), acosf(float), asinf(float);
float atanf(float), asinhf(float), acoshf(float), atanhf(float), expf(float), exp2f(float), logf(float), log2f(float);
}
INLINE float rsqrtf(float x) { return 1 / sqrtf(x); }
INLINE int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
INLINE int __ffs(unsigned x) { return __builtin_ffs(x); }
INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
INLINE unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}

// One invocation runs at a time.
template <class T> INLINE T atomicExch(T* place, T value) {
    T old = *place;
    *place = value;
    return old;
}
template <class T> INLINE T atomicAdd(T* place, T x) { return atomicExch(place, T(unsigned(*place) + x)); }
template <class T> INLINE T atomicSub(T* place, T x) { return atomicExch(place, T(unsigned(*place) - x)); }
template <class T> INLINE T atomicAnd(T* place, T x) { return atomicExch(place, *place & x); }
template <class T> INLINE T atomicOr(T* place, T x) { return atomicExch(place, *place | x); }
template <class T> INLINE T atomicXor(T* place, T x) { return atomicExch(place, *place ^ x); }
template <class T> INLINE T atomicMin(T* place, T x) { return atomicExch(place, x < *place ? x : *place); }
template <class T> INLINE T atomicMax(T* place, T x) { return atomicExch(place, x > *place ? x : *place); }
template <class T> INLINE T atomicCAS(T* place, T old, T x) { return atomicExch(place, *place == old ? x : *place); }

namespace wgsl {

typedef unsigned short u16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef float f32;
struct f16 { u16 bits; };

INLINE f32 widen(f16 x) { return __builtin_bit_cast(_Float16, x); }
INLINE f16 narrow(f32 x) { return __builtin_bit_cast(f16, _Float16(x)); }
template <class T> INLINE T load_whole(const T& place) { return place; }
INLINE u32 lane() { return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32; }

// These two follow PTX's tables of which lane holds which element.
INLINE void load_blocks(u32 (&pairs)[4], const void* row) {
    static const u32* rows[32];
    if ((u64)row % 16) __builtin_trap();
    rows[lane()] = (const u32*)row;
    sync_warp();
    for (int block = 0; block < 4; block++) pairs[block] = rows[8 * block + lane() / 4][lane() % 4];
    sync_warp();
}

INLINE void load_turned_blocks(u32 (&pairs)[4], const void* row) {
    static const u16* rows[32];
    if ((u64)row % 16) __builtin_trap();
    rows[lane()] = (const u16*)row;
    sync_warp();
    for (int block = 0; block < 4; block++) {
        const u16** two = rows + 8 * block + lane() % 4 * 2;
        pairs[block] = two[0][lane() / 4] | u32(two[1][lane() / 4]) << 16;
    }
    sync_warp();
}

INLINE void add_product(const u32 (&a)[4], u32 b0, u32 b1, f32 (&upper)[2], f32 (&lower)[2]) {
    static f32 left[16][16], right[16][8];
    u32 group = lane() / 4, first = lane() % 4 * 2;
    for (int k = 0; k < 2; k++) {
        auto half = [k](u32 pair) { return widen(f16{u16(pair >> 16 * k)}); };
        for (int i = 0; i < 4; i++) left[group + i % 2 * 8][first + k + i / 2 * 8] = half(a[i]);
        right[first + k][group] = half(b0);
        right[first + k + 8][group] = half(b1);
    }
    sync_warp();
    for (int k = 0; k < 2; k++) {
        for (int term = 0; term < 16; term++) {
            upper[k] += left[group][term] * right[term][first + k];
            lower[k] += left[group + 8][term] * right[term][first + k];
        }
    }
    sync_warp();
}

}

template <class Call> static Bound* bound(Call call) {
    struct Kept : Bound {
        Call call;
        Kept(Call call) : call(call) {}
        void run() { call(); }
    };
    return new Kept(call);
}

template <class... Done> static Bound* bind(void (*kernel)(), void**, Done... done) {
    return bound([=] { ((void (*)(Done...))kernel)(done...); });
}

// Copies the arguments one by one. `Rest` are those still to come.
template <class Next, class... Rest, class... Done>
static Bound* bind(void (*kernel)(Next, Rest...), void** arguments, Done... done) {
    Next next;
    memcpy(&next, *arguments, sizeof next);
    return bind((void (*)(Rest...))kernel, arguments + 1, done..., next);
}
#endif
