// rows_alone.wgsl: what list.wgsl needs of a client whose matches all have the measure 0.

const WORST_MEASURE = 0u;

fn stored_measure(at: u32) -> u32 {
    return 0u;
}

fn store_measure(at: u32, measure: u32) {}
