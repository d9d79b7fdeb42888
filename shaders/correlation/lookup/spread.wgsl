// spread.wgsl: the transpose of blending. It turns the output's gradient into that of each window's cells.
//
// A workgroup takes 32 pixels by 32 cells through workgroup memory, so that loads and stores both coalesce.
// Where the gradient spans buffers there is a dispatch for each; all but the `first` add to the windows.
#import common/raw_floats, correlation/lookup/position, correlation/lookup/slab, primitives/bilinear/taps

var<storage, read_write> windows: array<f32>;
var<storage, read> grad_output: array<u32>;

var<workgroup> tile: array<f32, 32 * 33>;

// `offset` may be one step outside the window.
fn gradient(place: vec2<u32>, level: u32, offset: vec2<u32>) -> f32 {
    let side = span() - 1u;
    let plane = place.x * params.channels + (level * side + offset.x) * side + offset.y - params.first_output;
    if any(offset >= vec2(side)) || plane >= params.outputs {
        return 0.0;
    }
    let at = plane * params.image_pixels + place.y;
    return float_in(grad_output[word_at(at, HALF)], at, HALF);
}

fn cell_gradient(place: vec2<u32>, position: vec2<f32>, index: u32) -> f32 {
    let level = index / (span() * span());
    let cell = vec2(index % span(), index / span() % span());
    let centre = at_level(position, level);
    let x = weights_around(centre.x);
    let y = weights_around(centre.y);
    return y[0] * (x[0] * gradient(place, level, cell) + x[1] * gradient(place, level, cell - vec2(1u, 0u)))
        + y[1] * (x[0] * gradient(place, level, cell - vec2(0u, 1u)) + x[1] * gradient(place, level, cell - 1u));
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let cells = window_start(1u, 0u);
    let index = index_of(workgroup);
    let first_cell = index % ceil_div(cells, 32u) * 32u;
    let first_pixel = index / ceil_div(cells, 32u) * 32u;
    let lane = thread % 32u;
    if first_pixel + lane < params.pixels {
        let place = image_and_pixel(first_pixel + lane);
        let position = position_at(first_pixel + lane);
        for (var cell = thread / 32u; cell < min(32u, cells - first_cell); cell += THREADS / 32u) {
            tile[lane * 33u + cell] = cell_gradient(place, position, first_cell + cell);
        }
    }
    workgroupBarrier();
    for (var seat = thread / 32u; seat < 32u; seat += THREADS / 32u) {
        if first_pixel + seat < params.pixels && first_cell + lane < cells {
            let at = (first_pixel + seat) * cells + first_cell + lane;
            var sum = tile[seat * 33u + lane];
            if params.first == 0u {
                sum += windows[at];
            }
            windows[at] = sum;
        }
    }
}
