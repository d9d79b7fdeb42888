// count_bins.wgsl: notes each row's absences, and after the table's last part its rank in its bin.
#import sparse/site_map/order

var<storage, read> table: array<u32>;
var<storage, read_write> ranked: array<vec2<u32>>;
var<storage, read_write> bins: array<atomic<u32>>;

// Past the bound lines it is 0. No load is in a branch, so that several are in flight at once.
fn link_bit(line: u32, row: u32) -> u32 {
    let source = table[(min(line, params.end_line - 1u) - params.first_line) * params.line_length + row];
    return u32((source != NONE) & (line < params.end_line)) << line;
}

// Some bins are crowded, and additions to one word take turns. So the rows of a bin that wins a seat here are counted
// in workgroup memory, and added at once.
var<workgroup> seated_bins: array<atomic<u32>, THREADS>;
var<workgroup> seated_counts: array<atomic<u32>, THREADS>;
var<workgroup> seated_ranks: array<u32, THREADS>;

fn take_rank(thread: u32, bin: u32, is_row: bool) -> u32 {
    let seat = (bin * 0x9e3779b1u) >> 24u;
    atomicStore(&seated_counts[thread], 0u);
    atomicStore(&seated_bins[seat], bin);
    workgroupBarrier();
    let is_seated = is_row && atomicLoad(&seated_bins[seat]) == bin;
    var rank = 0u;
    if is_seated {
        rank = atomicAdd(&seated_counts[seat], 1u);
    }
    workgroupBarrier();
    if is_row && rank == 0u {
        let first = atomicAdd(&bins[bin], select(1u, atomicLoad(&seated_counts[seat]), is_seated));
        if is_seated {
            seated_ranks[seat] = first;
        } else {
            rank = first;
        }
    }
    workgroupBarrier();
    return rank + select(0u, seated_ranks[seat], is_seated);
}

@compute @workgroup_size(THREADS)
fn main(at: Invocation) {
    let row = global_index(at);
    let is_row = row < live_rows(params.rows, params.rows_slot);
    var absences = NONE;
    if is_row {
        if params.first_line != 0u {
            absences = ranked[row].x;
        }
        for (var line = params.first_line; line < params.end_line; line += 3u) {
            absences &= ~(link_bit(line, row) | link_bit(line + 1u, row) | link_bit(line + 2u, row));
        }
    }
    let rank = take_rank(at.thread, bin_of(row, absences), is_row && params.end_line == params.offsets);
    if is_row {
        ranked[row] = vec2(absences, rank);
    }
}
