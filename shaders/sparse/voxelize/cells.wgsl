// cells.wgsl: each point's cell as (0, z, y, x), with NONE along an axis on which the point is not in the grid.
#import common/exact, sparse/voxelize/points

var<storage, read> points: array<u32>;
var<storage, read_write> cells: array<vec4<u32>>;

const TWO_TO_THE_31 = 0x4f000000u;

fn cell_along(axis: u32, position: u32) -> u32 {
    let quotient = exact_div(exact_sub(position, params.low[axis]), params.size[axis]);
    // As integers, NaN and every negative number are large. Minus zero is in the first cell.
    let bits = select(quotient, 0u, quotient == SIGN);
    let cell = u32(bitcast<f32>(min(bits, TWO_TO_THE_31)));
    return select(NONE, cell, cell < params.grid[axis]);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let point = global_index(at);
    if point < params.points {
        let start = point * params.columns;
        let position = vec3(points[start], points[start + 1u], points[start + 2u]);
        cells[point] = vec4(0u, cell_along(2u, position.z), cell_along(1u, position.y), cell_along(0u, position.x));
    }
}
