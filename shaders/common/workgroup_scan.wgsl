// workgroup_scan.wgsl: prefix sums across the THREADS invocations of a workgroup, without subgroups.

var<workgroup> scan_values: array<u32, THREADS>;
var<workgroup> scan_teams: array<u32, 16>;

struct Scanned {
    // The sum over lower invocations.
    before: u32,
    total: u32,
}

// Every invocation must call this, in uniform control flow. Calls may follow each other without a barrier.
fn workgroup_scan(thread: u32, value: u32) -> Scanned {
    scan_values[thread] = value;
    workgroupBarrier();
    let team = thread / 16u;
    let seat = thread % 16u;
    var before = 0u;
    for (var other = 0u; other < 15u; other++) {
        before += select(0u, scan_values[team * 16u + other], other < seat);
    }
    if seat == 15u {
        scan_teams[team] = before + value;
    }
    workgroupBarrier();
    var total = 0u;
    for (var other = 0u; other < 16u; other++) {
        let sum = scan_teams[other];
        before += select(0u, sum, other < team);
        total += sum;
    }
    return Scanned(before, total);
}

// The items that an invocation and a workgroup take in a device-wide scan: see primitives/scan_totals.wgsl.
const SCAN_ROUNDS = 8u;
const SCAN_BLOCK = SCAN_ROUNDS * THREADS;
