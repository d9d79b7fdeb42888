// back_project.wgsl: each pixel's point, moved by its frame's pose.
#import slam/cameras, slam/tiles

struct Params {
    // The frames, and where they start in `poses`, `disps` and `points`.
    count: u32,
    first_frame: u32,
    first_map: u32,
    first_output: u32,
    width: u32,
    pixels: u32,
}

var<storage, read> disps: array<f32>;
var<storage, read_write> points: array<f32>;

@compute @workgroup_size(THREADS)
fn main(workgroup: Workgroup, @builtin(local_invocation_index) thread: u32) {
    let tile = tile_of(workgroup);
    if tile.job >= params.count {
        return;
    }
    let lens = the_lens();
    let warp = warp_of(pose_of(params.first_frame + tile.job), lens);
    let end = min(params.pixels, tile.first_pixel + TILE);
    for (var pixel = tile.first_pixel + thread; pixel < end; pixel += THREADS) {
        let ray = moved(warp, place_of(pixel, params.width) - lens.centre, 0.0);
        let point = ray / disps[(params.first_map + tile.job) * params.pixels + pixel] + warp.shift;
        let at = 3u * ((params.first_output + tile.job) * params.pixels + pixel);
        points[at] = point.x;
        points[at + 1u] = point.y;
        points[at + 2u] = point.z;
    }
}
