// reproject.wgsl: where each edge takes each pixel, for the edges whose source frame's map is bound.
#import slam/cameras, slam/tiles

struct Params {
    // The edges, and where they start in `edges`, `coords` and `valid`.
    count: u32,
    first_edge: u32,
    first_coords: u32,
    first_valid: u32,
    // The frames in `disps`.
    first_map: u32,
    maps: u32,
    width: u32,
    pixels: u32,
}

var<storage, read> edges: array<u32>;
var<storage, read> disps: array<f32>;
var<storage, read_write> coords: array<vec2<f32>>;
var<storage, read_write> valid: array<u32>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(workgroup);
    let edge = params.first_edge + min(tile.job, params.count - 1u);
    let map = edges[2u * edge] - params.first_map;
    if tile.job >= params.count || map >= params.maps {
        return;
    }
    let lens = the_lens();
    let warp = warp_of(motion_between(edges[2u * edge], edges[2u * edge + 1u]), lens);
    let end = min(params.pixels, tile.first_pixel + TILE);
    for (var pixel = tile.first_pixel + thread; pixel < end; pixel += THREADS) {
        let place = place_of(pixel, params.width);
        let point = moved(warp, place - lens.centre, disps[map * params.pixels + pixel]);
        coords[(params.first_coords + tile.job) * params.pixels + pixel] = select(place, project(lens, point), point.z > 0.01);
        valid[(params.first_valid + tile.job) * params.pixels + pixel] = u32(point.z > NEAR);
    }
}
