// prelude.wgsl: what every kernel starts with. The kernel declares `Params`, and its own buffers without numbers.

@group(0) @binding(0) var<uniform> params: Params;

// A field of `Params` that the host sets to an f32, and that the kernel reads as its bits.
alias FloatBits = u32;

const THREADS = 256u;
// No row. As an i32 it is -1.
const NONE = 0xffffffffu;

struct Invocation {
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
}

// For a kernel whose barriers depend on its workgroup. WGSL takes no part of an `Invocation` to be uniform.
struct Workgroup {
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) counts: vec3<u32>,
}

// The host folds a long dispatch into two axes, and may start more workgroups than it asked for.
fn workgroup_index(workgroup: vec3<u32>, workgroups: vec3<u32>) -> u32 {
    return workgroup.y * workgroups.x + workgroup.x;
}

fn index_of(workgroup: Workgroup) -> u32 {
    return workgroup_index(workgroup.id, workgroup.counts);
}

fn global_index(at: Invocation) -> u32 {
    return workgroup_index(at.workgroup, at.workgroups) * THREADS + at.thread;
}

fn ceil_div(count: u32, step: u32) -> u32 {
    return (count + step - 1u) / step;
}

// The rows of an input: all that it has room for, unless an earlier op counted them into `slot`.
fn live_rows(capacity: u32, slot: u32) -> u32 {
    if slot == 0u {
        return capacity;
    }
    return min(reported(slot), capacity);
}

// Compilers may assume that floats are finite, so these tests read bits.
fn is_finite(bits: u32) -> bool {
    return (bits & 0x7f800000u) != 0x7f800000u;
}

fn is_nan(bits: u32) -> bool {
    return (bits & 0x7fffffffu) > 0x7f800000u;
}

// From the least negative number to minus infinity. A compiler may turn `<` into a `max` that drops NaN.
fn is_negative(bits: u32) -> bool {
    return bits - 0x80000001u < 0x7f800000u;
}

// An integer that orders like the f32 with these bits, which must not be NaN. Both zeros give the same.
fn ordered(bits: u32) -> u32 {
    let magnitude = bits & 0x7fffffffu;
    return select(0x80000000u + magnitude, 0x80000000u - magnitude, bits != magnitude);
}

// An integer that ranks a score: lower is better, NaN is best, and none is NONE.
fn rank_key(score: u32) -> u32 {
    return select(~ordered(score), 0u, is_nan(score));
}

fn from_ordered(key: u32) -> f32 {
    return bitcast<f32>(select(key - 0x80000000u, (0x80000000u - key) | 0x80000000u, key < 0x80000000u));
}
