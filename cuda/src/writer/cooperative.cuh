// Cooperative 16x16 matrices. Each of 32 lanes holds four pairs of neighbours along a line, one from each 8x8 block.
// A line is a column of the right factor, and a row of the others.
namespace wgsl {

template <class Pair> struct fragment { Pair c[4]; };
typedef fragment<u32> factor;
typedef fragment<vec<f32, 2>> sums;

// Where element `k` of a lane's pair is, in bytes. `stride` is in bytes too.
template <class T, bool BY_LINES> INLINE u32 place_of(int pair, int k, u32 stride) {
    u32 line = lane() / 4 + pair % 2 * 8, along = lane() % 4 * 2 + pair / 2 * 8 + k;
    return BY_LINES ? line * stride + along * u32(sizeof(T)) : along * stride + line * u32(sizeof(T));
}

template <class Fragment, class T, bool BY_LINES> INLINE Fragment load_fragment(const void* start, u32 stride) {
    Fragment all;
#pragma unroll
    for (int pair = 0; pair < 4; pair++) {
        const char* first = (const char*)start + place_of<T, BY_LINES>(pair, 0, stride);
        const char* second = (const char*)start + place_of<T, BY_LINES>(pair, 1, stride);
        if (BY_LINES) {
            all.c[pair] = *(decltype(+all.c))first;
        } else {
            vec<T, 2> both = {{*(const T*)first, *(const T*)second}};
            memcpy(&all.c[pair], &both, sizeof both);
        }
    }
    return all;
}

template <bool BY_LINES> INLINE factor load_shared_factor(const void* start, u32 stride) {
    factor all;
    if (BY_LINES) {
        load_blocks(all.c, (const char*)start + (lane() % 16 * stride + lane() / 16 * 16));
    } else {
        load_turned_blocks(all.c, (const char*)start + ((lane() % 8 + lane() / 16 * 8) * stride + lane() / 8 % 2 * 16));
    }
    return all;
}

template <class Fragment, class T, bool BY_LINES> INLINE void store_fragment(void* start, u32 stride, Fragment all) {
#pragma unroll
    for (int pair = 0; pair < 4; pair++) {
        char* first = (char*)start + place_of<T, BY_LINES>(pair, 0, stride);
        char* second = (char*)start + place_of<T, BY_LINES>(pair, 1, stride);
        vec<T, 2> both = bitcast<vec<T, 2>>(all.c[pair]);
        if (BY_LINES) {
            *(vec<T, 2>*)first = both;
        } else {
            *(T*)first = both.c[0];
            *(T*)second = both.c[1];
        }
    }
}

INLINE sums multiply_add(factor a, factor b, sums c) {
    add_product(a.c, b.c[0], b.c[2], c.c[0].c, c.c[1].c);
    add_product(a.c, b.c[1], b.c[3], c.c[2].c, c.c[3].c);
    return c;
}

}
