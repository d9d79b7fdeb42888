// quads.wgsl: loads four channels at once from rows of any length.
#import element/*/load

// Every row starts at a multiple of four elements.
override IS_ALIGNED: bool;

// The two quads of a buffer that hold its `count` elements from `start` on, or the first four of those.
fn quads_around(start: u32, count: u32) -> vec2<u32> {
    return vec2(start, select(start + min(count, 4u) - 1u, start, IS_ALIGNED)) / 4u;
}

// Those elements, and zeros after them.
fn join_quads(low: Quad, high: Quad, start: u32, count: u32) -> vec4<f32> {
    let a = widen_quad(low);
    if IS_ALIGNED {
        return a;
    }
    let b = widen_quad(high);
    let is_odd = (start & 1u) != 0u;
    let near = select(a, vec4(a.yzw, b.x), is_odd);
    let far = select(vec4(a.zw, b.xy), vec4(a.w, b.xyz), is_odd);
    return select(vec4(0.0), select(near, far, (start & 2u) != 0u), vec4(0u, 1u, 2u, 3u) < vec4(count));
}
