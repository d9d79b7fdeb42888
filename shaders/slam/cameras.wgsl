// cameras.wgsl: the poses of all frames, and the lens that they share.
#import slam/geometry

var<storage, read> poses: array<f32>;
var<storage, read> intrinsics: array<f32>;

fn the_lens() -> Lens {
    return Lens(vec2(intrinsics[0], intrinsics[1]), vec2(intrinsics[2], intrinsics[3]));
}

fn pose_of(frame: u32) -> Motion {
    let at = 7u * frame;
    let turn = vec4(poses[at + 3u], poses[at + 4u], poses[at + 5u], poses[at + 6u]);
    return Motion(turn, vec3(poses[at], poses[at + 1u], poses[at + 2u]));
}

fn motion_between(i: u32, j: u32) -> Motion {
    let first = pose_of(i);
    let second = pose_of(j);
    let turn = product(second.turn, conjugate(first.turn));
    return Motion(turn, second.shift - rotate(turn, first.shift));
}
