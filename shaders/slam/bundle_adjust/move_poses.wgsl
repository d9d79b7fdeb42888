// move_poses.wgsl: moves each free pose by the exponential of its step.
#import common/trigonometry, slam/geometry, slam/bundle_adjust/steps

struct Params {
    // Where the free poses' places start in `graph`.
    places: u32,
    t0: u32,
    count: u32,
}

var<storage, read> graph: array<u32>;
var<storage, read_write> poses: array<f32>;
var<storage, read_write> pose_step: array<f32>;

// From the square of an angle a: sin(a / 2) / a, cos(a / 2), and (a - sin a) / a^3.
fn coefficients(square: f32) -> vec3<f32> {
    if square < 0.25 {
        let last = vec3(-1.0 / 645120.0, -1.0 / 46080.0, -1.0 / 362880.0);
        let third = vec3(1.0 / 3840.0, 1.0 / 384.0, 1.0 / 5040.0) + square * last;
        return vec3(0.5, 1.0, 1.0 / 6.0) + square * (vec3(-1.0 / 48.0, -1.0 / 8.0, -1.0 / 120.0) + square * third);
    }
    let angle = sqrt(square);
    let direction = direction_of(turns_of(bitcast<u32>(0.5 * angle)));
    let sine = direction.y / angle;
    return vec3(sine, direction.x, (1.0 - 2.0 * sine * direction.x) / square);
}

fn store_three(at: u32, values: vec3<f32>) {
    pose_step[at] = values.x;
    pose_step[at + 1u] = values.y;
    pose_step[at + 2u] = values.z;
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let index = global_index(invocation);
    if index >= params.count {
        return;
    }
    let place = graph[params.places + index];
    var step = NO_ROW;
    if moves(place) {
        step = step_of(place);
        let at = 7u * (params.t0 + index);
        let axis = turn_in(step);
        let by = coefficients(dot(axis, axis));
        let delta = vec4(by.x * axis, by.y);
        let across = cross(axis, shift_in(step));
        let travel = shift_in(step) + 2.0 * by.x * by.x * across + by.z * cross(axis, across);
        let shift = rotate(delta, vec3(poses[at], poses[at + 1u], poses[at + 2u])) + travel;
        let turned = product(delta, vec4(poses[at + 3u], poses[at + 4u], poses[at + 5u], poses[at + 6u]));
        poses[at] = shift.x;
        poses[at + 1u] = shift.y;
        poses[at + 2u] = shift.z;
        poses[at + 3u] = turned.x;
        poses[at + 4u] = turned.y;
        poses[at + 5u] = turned.z;
        poses[at + 6u] = turned.w;
    }
    store_three(6u * index, shift_in(step));
    store_three(6u * index + 3u, turn_in(step));
}
