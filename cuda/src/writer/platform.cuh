// All that is particular to NVIDIA's compiler. Another compiler defines HAS_PLATFORM, and the same names.
#ifndef HAS_PLATFORM
#define INLINE static __device__ __forceinline__
#if __CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1107
#define BY_VALUE const __grid_constant__
#else
#define BY_VALUE const
#endif

namespace wgsl {

typedef unsigned short u16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef float f32;
struct f16 { u16 bits; };

INLINE f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

INLINE f16 narrow(f32 x) {
    f16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
    return half;
}

// A vector from memory that is only read. Left to itself, the compiler takes some apart and loads each component.
template <class T> INLINE T load_whole(const T& place) {
    T whole = place;
    if constexpr (sizeof(T) == 16) {
        uint4 bits = __ldg((const uint4*)&place);
        memcpy(&whole, &bits, sizeof whole);
    } else if constexpr (sizeof(T) == 8) {
        uint2 bits = __ldg((const uint2*)&place);
        memcpy(&whole, &bits, sizeof whole);
    }
    return whole;
}

#if __CUDA_ARCH__ >= 800
INLINE u32 lane() {
    u32 id;
    asm("mov.u32 %0, %%laneid;" : "=r"(id));
    return id;
}

// Four 8x8 blocks of f16 from workgroup memory. Each lane names one of their 32 rows, and gets a pair from each block.
INLINE void load_blocks(u32 (&pairs)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(u32(__cvta_generic_to_shared(row)))
                 : "memory");
}

// The same, but each block is transposed.
INLINE void load_turned_blocks(u32 (&pairs)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(u32(__cvta_generic_to_shared(row)))
                 : "memory");
}

// Adds the product of a 16x16 and a 16x8 matrix.
INLINE void add_product(const u32 (&a)[4], u32 b0, u32 b1, f32 (&upper)[2], f32 (&lower)[2]) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

}
#endif
