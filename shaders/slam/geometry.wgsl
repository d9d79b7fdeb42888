// geometry.wgsl: rigid motions, and where they take a pinhole camera's pixels. Quaternions are never normalised.

// A point whose depth shrinks to less than this part of what it was is too close to trust.
const NEAR = 0.25;

struct Motion {
    turn: vec4<f32>,
    shift: vec3<f32>,
}

struct Lens {
    focus: vec2<f32>,
    centre: vec2<f32>,
}

// A motion, as what each of a pixel's numbers adds to the moved point.
struct Warp {
    across: vec3<f32>,
    down: vec3<f32>,
    ahead: vec3<f32>,
    shift: vec3<f32>,
}

fn conjugate(q: vec4<f32>) -> vec4<f32> {
    return vec4(-q.xyz, q.w);
}

fn product(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return vec4(a.w * b.xyz + b.w * a.xyz + cross(a.xyz, b.xyz), a.w * b.w - dot(a.xyz, b.xyz));
}

fn rotate(q: vec4<f32>, p: vec3<f32>) -> vec3<f32> {
    let twice = 2.0 * cross(q.xyz, p);
    return p + q.w * twice + cross(q.xyz, twice);
}

fn warp_of(motion: Motion, lens: Lens) -> Warp {
    let across = rotate(motion.turn, vec3(1.0, 0.0, 0.0)) / lens.focus.x;
    let down = rotate(motion.turn, vec3(0.0, 1.0, 0.0)) / lens.focus.y;
    return Warp(across, down, rotate(motion.turn, vec3(0.0, 0.0, 1.0)), motion.shift);
}

// R p + d t, for a pixel that lies `offset` from the centre.
fn moved(warp: Warp, offset: vec2<f32>, disp: f32) -> vec3<f32> {
    return warp.ahead + offset.x * warp.across + offset.y * warp.down + disp * warp.shift;
}

fn project(lens: Lens, point: vec3<f32>) -> vec2<f32> {
    return lens.focus * point.xy * (1.0 / point.z) + lens.centre;
}

fn place_of(pixel: u32, width: u32) -> vec2<f32> {
    return vec2(f32(pixel % width), f32(pixel / width));
}
