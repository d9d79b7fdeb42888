// list.wgsl: gives each sample the first of its cells that is on the map as a key, and its weights from that cell on.
//
// Cells count through all images and heads, and the key after the last is for samples that are outside. The client
// supplies `numbered_sample(index)` and `map_of(index)`.
#import deformable/sample

var<storage, read_write> entries: array<vec2<u32>>;
var<storage, read_write> shares: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let index = paced_item(at);
    if index >= params.maps.samples {
        return;
    }
    let sample = numbered_sample(index);
    let bare = weights_of(sample);
    var own = select(vec4(0.0), bare * sample.scale, bare > vec4(0.0));
    var key = map_of(index) * params.maps.cells + sample.cell;
    if (sample.on_map.x | sample.on_map.z) == 0u {
        own = vec4(own.y, 0.0, own.w, 0.0);
        key += 1u;
    }
    if (sample.on_map.x | sample.on_map.y) == 0u {
        own = vec4(own.zw, 0.0, 0.0);
        key += sample.width;
    }
    let outside = params.maps.images * params.maps.heads * params.maps.cells;
    entries[index] = vec2(select(outside, key, any(sample.on_map != vec4(0u))), index);
    shares[index] = own;
}
