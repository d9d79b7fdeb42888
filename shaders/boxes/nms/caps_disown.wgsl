// caps_disown.wgsl: takes away the owners that fell to a cap. A box's later suppressors have then fallen too.
#import boxes/nms/caps

var<storage, read> is_allowed: array<u32>;
var<storage, read_write> owner: array<u32>;

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    if row < params.count && owner[row] != NONE && is_allowed[owner[row]] == 0u {
        owner[row] = NONE;
    }
}
