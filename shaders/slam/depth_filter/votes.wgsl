// votes.wgsl: counts the neighbouring frames that agree with each pixel's depth.
//
// A dispatch takes the frames whose maps are in `disps`, against their neighbours in `others`. The one that binds the
// same maps to both comes first and sets the counts. The rest add to them.
#import slam/cameras, slam/tiles

struct Params {
    // The frames to test, and where they start in `frames`, `thresholds` and `counts`.
    count: u32,
    first_entry: u32,
    first_threshold: u32,
    first_output: u32,
    // The frames in `disps` and in `others`.
    first_map: u32,
    maps: u32,
    first_other: u32,
    other_maps: u32,
    width: u32,
    height: u32,
    pixels: u32,
}

const NEIGHBOURS = 6u;

var<storage, read> frames: array<u32>;
var<storage, read> thresholds: array<f32>;
var<storage, read> disps: array<f32>;
var<storage, read> others: array<f32>;
var<storage, read_write> counts: array<u32>;

var<workgroup> warps: array<Warp, NEIGHBOURS>;

// i-1, i-2, i-3, i+3, i+4, i+5. Before the first frame it wraps past the last.
fn neighbour(frame: u32, nth: u32) -> u32 {
    return select(frame + nth, frame - nth - 1u, nth < 3u);
}

fn agrees(other: u32, lens: Lens, point: vec3<f32>, depth: f32, threshold: f32) -> bool {
    let place = project(lens, point);
    let last = vec2(params.width, params.height) - 1u;
    let is_number = !is_nan(bitcast<u32>(place.x + place.y));
    if !(is_number && all(place >= vec2(0.0)) && all(place < vec2<f32>(last))) {
        return false;
    }
    let cell = min(vec2<u32>(place), last - 1u);
    let top = other * params.pixels + cell.y * params.width + cell.x;
    let bottom = top + params.width;
    let around = vec4(others[top], others[top + 1u], others[bottom], others[bottom + 1u]);
    return any(abs(point.z * depth - 1.0 / around) < vec4(threshold));
}

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(workgroup);
    let frame = frames[params.first_entry + min(tile.job, params.count - 1u)];
    let lens = the_lens();
    if thread < NEIGHBOURS && neighbour(frame, thread) - params.first_other < params.other_maps {
        warps[thread] = warp_of(motion_between(frame, neighbour(frame, thread)), lens);
    }
    workgroupBarrier();
    let map = frame - params.first_map;
    if tile.job >= params.count || map >= params.maps {
        return;
    }
    let threshold = thresholds[params.first_threshold + tile.job];
    let end = min(params.pixels, tile.first_pixel + TILE);
    for (var pixel = tile.first_pixel + thread; pixel < end; pixel += THREADS) {
        let at = (params.first_output + tile.job) * params.pixels + pixel;
        let offset = place_of(pixel, params.width) - lens.centre;
        let disp = disps[map * params.pixels + pixel];
        let depth = 1.0 / disp;
        var count = 0u;
        if params.first_other != params.first_map {
            count = counts[at];
        }
        for (var nth = 0u; nth < NEIGHBOURS; nth++) {
            let other = neighbour(frame, nth) - params.first_other;
            if other < params.other_maps {
                count += u32(agrees(other, lens, moved(warps[nth], offset, disp), depth, threshold));
            }
        }
        counts[at] = count;
    }
}
