// clouds.wgsl: where each of `params.clouds` clouds starts. A last row says where they end.

// The columns: among the items that are searched, among the queries, and among the pairs of the two.
const ITEMS = 0u;
const QUERIES = 1u;
const PAIRS = 2u;

var<storage, read> clouds: array<u32>;

fn start_of(cloud: u32, column: u32) -> u32 {
    return clouds[3u * cloud + column];
}

fn cloud_of(row: u32, column: u32) -> u32 {
    var low = 0u;
    var high = params.clouds;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if start_of(middle, column) <= row {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}
