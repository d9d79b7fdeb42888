// steps.wgsl: reading the solution.
#import slam/bundle_adjust/layout, slam/bundle_adjust/rows

var<storage, read> steps: array<f32>;

// Whether the pose at `place`, which may be NONE, has a step.
fn moves(place: u32) -> bool {
    return place != NONE && steps[0] == 0.0;
}

fn step_of(place: u32) -> Row {
    let at = FIRST_STEP + 6u * place;
    return pose_row(vec3(steps[at], steps[at + 1u], steps[at + 2u]), vec3(steps[at + 3u], steps[at + 4u], steps[at + 5u]));
}
