// start.wgsl: starts an iteration. It finds each edge's motion, and resets the flag of failure.
#import slam/cameras

struct Params {
    edges: u32,
    has_failed: u32,
}

// Each edge's two frames.
var<storage, read> graph: array<u32>;
// For each edge: the turn; the shift, and 1 if it is stereo; the intrinsics, which saves their readers a binding.
var<storage, read_write> motions: array<vec4<f32>>;
var<storage, read_write> steps: array<f32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let edge = global_index(at);
    if edge == 0u {
        steps[0] = f32(params.has_failed);
    }
    if edge >= params.edges {
        return;
    }
    let is_stereo = graph[2u * edge] == graph[2u * edge + 1u];
    let motion = motion_between(graph[2u * edge], graph[2u * edge + 1u]);
    motions[3u * edge] = select(motion.turn, vec4(0.0, 0.0, 0.0, 1.0), is_stereo);
    motions[3u * edge + 1u] = select(vec4(motion.shift, 0.0), vec4(-0.1, 0.0, 0.0, 1.0), is_stereo);
    motions[3u * edge + 2u] = vec4(the_lens().focus, the_lens().centre);
}
