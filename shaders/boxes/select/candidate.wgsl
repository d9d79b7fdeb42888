// candidate.wgsl: a box that a head offers. Every image has the same number of them.

struct Candidate {
    corners: vec4<u32>,
    score: u32,
    // The score's `rank_key`, or NONE if the box takes no part.
    key: u32,
    // Only boxes of one group suppress each other.
    group: u32,
    label: u32,
}
