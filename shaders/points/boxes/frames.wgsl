// frames.wgsl: makes each box's frame.
#import points/boxes/frame

struct Params {
    count: u32,
    margin: FloatBits,
}

var<storage, read> boxes: array<u32>;
var<storage, read_write> frames: array<Frame>;

fn half_side(side: u32) -> u32 {
    let widened = exact_add(exact_mul(side, HALF), params.margin);
    return select(widened, 0u, widened >= SIGN);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row >= params.count {
        return;
    }
    let centre = vec3(boxes[7u * row], boxes[7u * row + 1u], boxes[7u * row + 2u]);
    let sides = vec3(boxes[7u * row + 3u], boxes[7u * row + 4u], boxes[7u * row + 5u]);
    let angle = boxes[7u * row + 6u];
    let half_height = exact_mul(sides.z, HALF);
    var frame: Frame;
    if are_finite(centre) && are_finite(sides) && is_finite(angle) && half_height <= SIGN {
        let half_sides = vec2(half_side(sides.x), half_side(sides.y));
        frame = Frame(bitcast<vec3<f32>>(centre), half_height & ~SIGN, half_sides, direction_of(turns_of(angle)));
    }
    frames[row] = frame;
}
