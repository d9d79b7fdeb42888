// collect_by_walking.wgsl: an invocation walks for one point twice: to count its boxes, and to write them.
#import points/box_members/collect, points/search/walk

// The first walk counts from past the room, so it writes nothing.
var<private> next_place: u32;

fn offer(key: vec2<u32>) {
    keep(next_place, key.y);
    next_place++;
}

@compute @workgroup_size(WALKERS)
fn main(at: Invocation) {
    let index = walker_index(at);
    if index >= params.asks || has_failed() {
        return;
    }
    own_point = params.first_query + index;
    next_place = params.room;
    for (var round = 0u; round < 2u; round++) {
        if !walk(asks[index]) {
            give_up(index);
            break;
        }
        if round == 0u && next_place > params.room {
            next_place = reserve(next_place - params.room);
        }
        if next_place >= params.room {
            break;
        }
    }
}
