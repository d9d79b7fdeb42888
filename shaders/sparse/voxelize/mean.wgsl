// mean.wgsl: an invocation averages one column of one voxel's points.
#import primitives/groups/ordered_sum, sparse/voxelize/points

var<storage, read> counts: array<u32>;
var<storage, read> points: array<f32>;
var<storage, read_write> means: array<f32>;

// A voxel's points are close together, so their differences from the first (x) add up with little rounding. Where
// those overflow, the sum of their shares (y) serves.
alias Sum = vec2<f32>;

struct Context {
    column: u32,
    first: f32,
    share: f32,
}

fn add_member(sum: Sum, own: Context, entry: vec2<u32>) -> Sum {
    let value = points[entry.y * params.columns + own.column];
    return sum + vec2(value - own.first, own.share * value);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = global_index(at);
    let voxel = index / params.columns;
    if voxel >= live_voxels() {
        return;
    }
    let count = counts[first_row() + voxel];
    let column = index % params.columns;
    let own = Context(column, points[sorted[starts[voxel]].y * params.columns + column], 1.0 / f32(count));
    let sum = add_members(vec2(0.0, own.share * own.first), own, starts[voxel] + vec2(1u, count), 1u);
    let mean = own.first + sum.x / f32(count);
    means[first_row() * params.columns + index] = select(sum.y, mean, is_finite(bitcast<u32>(mean)));
}
